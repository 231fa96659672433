# A placeholder for an expensive server that tasks call. ../nomad.yaml sets its count.
job "inference" {
  update {
    min_healthy_time = "1s"
  }

  group "server" {
    task "serve" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep infinity"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
