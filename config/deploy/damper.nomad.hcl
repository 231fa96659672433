# nomad var put nomad/jobs/damper AIRFLOW_URL=... AIRFLOW_USERNAME=... AIRFLOW_PASSWORD=... NOMAD_ADDR=... NOMAD_TOKEN=... DAMPER_GIT_TOKEN=...
# nomad job run -var git=https://git.example.com/team/config.git config/deploy/damper.nomad.hcl

variable "git" {
  description = "The URL of the repository that holds the configuration. A push takes effect without running this job again."
  type        = string
}

variable "path" {
  description = "The configuration's directory or file in that repository."
  default     = "state"
}

variable "flags" {
  description = "Additional flags, such as [\"--env\", \"prod\", \"--git-ref\", \"release\"]."
  type        = list(string)
  default     = []
}

variable "replicas" {
  description = "2 adds a standby, if the configuration sets an owner and uses Nomad. Otherwise both would send each alert."
  type        = number
  default     = 1
}

variable "binary" {
  description = "The path of the damper binary on the Nomad clients."
  default     = "/usr/bin/damper"
}

variable "driver" {
  description = "exec or raw_exec."
  default     = "exec"
}

job "damper" {
  group "damper" {
    count = var.replicas

    update {
      min_healthy_time = "3s"
      auto_revert      = true
    }

    network {
      port "http" {}
    }

    service {
      name     = "damper"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/readyz"
        interval = "2s"
        timeout  = "1s"
      }
    }

    task "damper" {
      driver       = var.driver
      kill_timeout = "20s" # time to finish a pass and release the leader lock

      config {
        command = var.binary
        args    = concat(["--git", var.git, "-f", var.path, "--listen", "$${NOMAD_ADDR_http}"], var.flags)
      }

      # NOMAD_TOKEN is also read from this variable: Nomad 1.11 cannot plan a job for a workload identity.
      template {
        destination = "secrets/damper.env"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/damper" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      resources {
        cpu    = 200
        memory = 256
      }
    }
  }
}
