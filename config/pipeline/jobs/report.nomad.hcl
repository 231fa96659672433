variable "data" {}

job "report" {
  type = "batch"

  parameterized {
    payload       = "forbidden"
    meta_required = ["column"]
  }

  group "report" {
    task "report" {
      driver = "raw_exec"

      config {
        command = "/usr/bin/sort"
        args    = ["-t,", "-k", "${params.column}", "-o", "${var.data}/report-by-column-${params.column}.csv", "${var.data}/sales.csv"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
