# By default an agent probes for cloud metadata, Consul, Vault, Docker and updates.
# This agent connects only to the agents that its command line names, which also sets its role.
name                 = "lab"
bind_addr            = "127.0.0.1"
disable_update_check = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}

# The default interval of 1 s causes significant CPU load on an idle agent.
telemetry {
  collection_interval = "1m"
}

# Tests run many damper processes concurrently from one address. The default limit is 100 connections.
limits {
  http_max_conns_per_client = 1000
}

server {
  # High CPU load can starve the client for longer than the default 10 s.
  heartbeat_grace = "5m"
}

client {
  network_interface = "lo"

  # Capacity for the jobs of all concurrent tests, and no early garbage collection of their logs.
  cpu_total_compute       = 100000
  memory_total_mb         = 100000
  gc_max_allocs           = 1000
  gc_disk_usage_threshold = 99

  options = {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "consul,vault,env_aws,env_azure,env_digitalocean,env_gce"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
