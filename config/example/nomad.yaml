jobs:
  heartbeat:
    file: jobs/heartbeat.nomad.hcl
    vars: {message: Hello from damper}
    allocations: {worker: 2}
  inference:
    file: jobs/inference.nomad.hcl
    allocations: # one allocation for every two tasks in the pool; the short delay is for the demo
      server: {min: 0, max: 2, pool: inference, per_allocation: 2, scale_down_delay: 10s}
