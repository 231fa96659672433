package jobspec

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Secrets returns an empty Text that is secret or unresolved if any value in the spec is.
func (s *Spec) Secrets() secret.Text {
	for _, node := range []*yamlnode.Node{s.Tree, s.Vars} {
		if node != nil {
			return secret.Derive("", node.JSON())
		}
	}
	return secret.Text{}
}

// Redact replaces the spec's secrets in err, because a Nomad error may quote the job.
func (s *Spec) Redact(err error) error {
	if err == nil {
		return nil
	}
	// Nomad names every parsed jobspec input.hcl.
	message := strings.ReplaceAll(secret.Redact(err.Error(), s.Secrets()), "input.hcl", cmp.Or(s.path, "the jobspec"))
	return redactedError{message: message, cause: err}
}

type redactedError struct {
	message string
	cause   error
}

func (e redactedError) Error() string { return e.message }
func (e redactedError) Unwrap() error { return e.cause }
