package jobspec

import (
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Nomad's UI starts a stopped job from the source that was submitted with it, not from the stored job. A source
// without its secrets must therefore be one that Nomad rejects. Omitting the source is no alternative: Nomad then
// stores the source of version 0 with the new version.
const (
	// redactedJobType replaces the type of a JSON job. Nomad quotes it in its error.
	redactedJobType = "this source omits the job's secrets and cannot be run; use `nomad job start` or damper"
	// redactedVariable replaces the value of an HCL variable. Nomad rejects a reference in a variable file.
	redactedVariable = "secret_omitted_by_damper"
)

// BuildSubmission returns the source that Nomad's UI displays for job, which was built from the spec. It contains no secret.
func (s *Spec) BuildSubmission(job *api.Job) *api.JobSubmission {
	if s.Tree == nil {
		variables := formatVarFile(s.Vars, func(node *yamlnode.Node) string {
			if node.JSON().IsSecret() {
				return redactedVariable
			}
			return formatExpression(node, secret.Text.String)
		})
		return &api.JobSubmission{Format: "hcl2", Source: cmp.Or(s.Source, s.HCL), Variables: variables}
	}
	if !s.Secrets().IsSecret() {
		return newJSONSubmission(job)
	}
	redacted := s.decodeTree(new(yamlnode.Decoder), secret.Text.String)
	redacted.ID = job.ID
	redacted.Namespace = job.Namespace
	redacted.Type = new(redactedJobType)
	return newJSONSubmission(redacted)
}

// BuildRunSubmission is BuildSubmission for a job that BuildRunJob built with parameters. The spec's own source lacks their values.
func (s *Spec) BuildRunSubmission(job *api.Job) *api.JobSubmission {
	if s.Secrets().IsSecret() {
		return ReuseSubmission(job, nil)
	}
	return newJSONSubmission(job)
}

// ReuseSubmission returns the source for a new version of job that differs from the live one only in its counts.
// stored is the live version's source, or nil. Earlier releases of damper stored sources with placeholders that Nomad accepts.
func ReuseSubmission(job *api.Job, stored *api.JobSubmission) *api.JobSubmission {
	if stored != nil && !strings.Contains(stored.Source+stored.Variables, secret.Redacted) {
		return stored
	}
	return newJSONSubmission(&api.Job{ID: job.ID, Namespace: job.Namespace, Type: new(redactedJobType)})
}

func newJSONSubmission(job *api.Job) *api.JobSubmission {
	source, _ := json.Marshal(job, jsonv1.DefaultOptionsV1(), json.OmitZeroStructFields(true), jsontext.WithIndent("  ")) // marshalling a job cannot fail
	return &api.JobSubmission{Format: "json", Source: string(source)}
}
