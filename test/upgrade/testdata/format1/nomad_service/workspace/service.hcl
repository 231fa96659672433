variable "name" {}
variable "script" { default = "exec sleep 600" }
variable "min_healthy_time" { default = "100ms" }
variable "password" { default = "" }

job "service" {
  id = var.name
  update {
    min_healthy_time  = var.min_healthy_time
    healthy_deadline  = "1m"
    progress_deadline = "0s"
    auto_revert       = true
  }
  group "web" {
    restart {
      attempts = 0
      mode     = "fail"
    }
    task "server" {
      driver      = "raw_exec"
      kill_signal = "SIGKILL"
      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }
      env { DB_PASSWORD = "x${var.password}" }
      resources {
        cpu    = 1
        memory = 16
      }
    }
  }
}
