# The ACL policy for `damper diff`, `damper status` and `--observe`. It allows no write.
# Repeat the block for each namespace that contains your jobs, and keep the one for nomad.namespace.
#
#   nomad acl policy apply damper-diff config/nomad/diff.policy.hcl
namespace "default" {
  # Before Nomad 1.11.2, replace plan-job with submit-job, which also allows writes.
  # Add "read-logs" to see the last lines of a failed task's stderr.
  capabilities = ["list-jobs", "read-job", "parse-job", "plan-job"]

  variables {
    path "damper/*" {
      capabilities = ["list", "read"]
    }
  }
}
