# The ACL policy for `damper run job/NAME` on a worker. It cannot change a published definition.
# Repeat the block for each namespace that contains your on-demand jobs, and keep the one for nomad.namespace.
#
#   nomad acl policy apply damper-run config/nomad/run.policy.hcl
namespace "default" {
  # Before Nomad 1.11.2, replace register-job, deregister-job and purge-job with submit-job.
  # A job that has a volume also needs what apply.policy.hcl lists for it.
  capabilities = [
    "read-job", "parse-job", "register-job",
    "deregister-job", # stopping the job on SIGTERM, or at its deadline
    "purge-job",      # removing a finished instance of a job that has parameters
    "list-jobs",      # finding the children of a parameterized job
    "dispatch-job",   # starting a parameterized job
    "read-fs",        # reading each log file, so that rotation loses no output
  ]

  variables {
    path "damper/workload/*" { # published definitions
      capabilities = ["list", "read"]
    }
    path "damper/job/*" { # records of the jobs that the controller manages
      capabilities = ["read"]
    }
    path "damper/run/*" { # run progress
      capabilities = ["read", "write", "destroy"]
    }
  }
}
