package jobspec

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Parser converts HCL to a job. *nomad.Client implements it.
type Parser interface {
	ParseJob(ctx context.Context, namespace, hcl, variables string) (*api.Job, error)
}

// BuildJob returns the job to register with the given namespace and id. The job
// contains the spec's secrets in plaintext. An unresolved secret is an error.
func (s *Spec) BuildJob(ctx context.Context, parser Parser, namespace, id string) (*api.Job, error) {
	if unresolved := s.Secrets().UnresolvedReferences(); len(unresolved) > 0 {
		return nil, fmt.Errorf("job %s needs %s, which is unset or empty", id, strings.Join(unresolved, ", "))
	}
	return s.buildJob(ctx, parser, namespace, id, secret.Text.Reveal)
}

func (s *Spec) buildJob(ctx context.Context, parser Parser, namespace, id string, formatText func(secret.Text) string) (*api.Job, error) {
	var job *api.Job
	var err error
	if s.Tree != nil {
		var nodeDecoder yamlnode.Decoder
		job = s.decodeTree(&nodeDecoder, formatText)
		err = nodeDecoder.Errors.Err()
	} else {
		job, err = parser.ParseJob(ctx, namespace, s.HCL, s.formatVars(formatText))
	}
	if err != nil {
		return nil, s.Redact(err)
	}
	if specID := derefString(job.ID); specID != "" && specID != id {
		return nil, s.Redact(fmt.Errorf("jobspec has the ID %q, expected %q", specID, id))
	}
	job.ID = &id
	job.Namespace = &namespace
	return job, nil
}
