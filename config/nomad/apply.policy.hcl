# The ACL policy for `damper --once` and the service. It allows no purge, exec or dispatch.
# Repeat the block for each namespace that contains your jobs, and keep the one for nomad.namespace.
#
#   nomad acl policy apply damper-apply config/nomad/apply.policy.hcl
namespace "default" {
  # Before Nomad 1.11.2, replace plan-job, register-job, evaluate-job and deregister-job with submit-job.
  capabilities = [
    "list-jobs", "read-job", "parse-job", "plan-job",
    "register-job",
    "scale-job",      # count-only jobs, autoscaling, and --retry of a failed rollout
    "evaluate-job",   # rescheduling
    "deregister-job", # pruning, and --retry of a batch job
    "read-logs",      # the last lines of a failed task's stderr
    # "csi-mount-volume",    # jobs that have a CSI volume; also add plugin { policy = "read" }
    # "csi-register-plugin", # jobs that run a CSI plugin
  ]

  variables {
    path "damper/*" { # job records, apply records, holds and locks; "write" includes the lock operations
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# For each host volume that a job uses:
# host_volume "NAME" { capabilities = ["mount-readwrite"] }
