variable "data" {}

job "load" {
  type = "batch"

  group "load" {
    task "load" {
      driver = "raw_exec"

      # The append is the last step, so a stopped attempt has loaded nothing.
      # The last line of stdout, the row count, becomes the task's XCom.
      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          cd "$DATA"
          file=inbox/${params.day}.csv
          echo "waiting for $file"
          until [ -e "$file" ]; do sleep 1; done
          wc -l <"$file"
          sed "s/^/${params.day},/" "$file" >>sales.csv
        SCRIPT
        ]
      }

      env {
        DATA = var.data
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
