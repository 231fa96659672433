package desired

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Job is a Nomad job. Without `file` and `spec`, another tool deploys it and
// damper manages only its counts.
type Job struct {
	Origin `yaml:",inline"`
	// File is the path of an HCL or JSON jobspec, relative to the declaring file.
	File string `yaml:"file"`
	// Vars sets the variables of the HCL file.
	Vars *yamlnode.Node `yaml:"vars"`
	// Spec is an inline Nomad JSON job, with keys in snake_case or in Nomad's own case.
	Spec *yamlnode.Node `yaml:"spec"`
	// Allocations is the count of each task group: a number, auto to keep the live count, or autoscaling settings.
	Allocations map[string]Count `yaml:"allocations"`
	// During overrides the counts in time windows. The first open window takes precedence.
	During []JobWindow `yaml:"during"`
	// OnDemand means that only `damper run` starts the job.
	OnDemand bool `yaml:"on_demand"`
	// Params declares the parameters of each run, used as ${params.NAME}: each name with its default, or with null if it is required.
	Params Params `yaml:"params"`
	// Lifecycle is the restart and stop policy of `damper run`.
	Lifecycle Lifecycle `yaml:"lifecycle"`

	// ID and Namespace identify the job in Nomad. An empty Namespace means the client's namespace.
	ID        string `yaml:"-"`
	Namespace string `yaml:"-"`
	// Definition is the loaded File or Spec. It is nil for a count-only job.
	Definition *jobspec.Spec `yaml:"-"`

	node *yamlnode.Node
}

// DecodeNode decodes a job and checks that its fields are consistent.
func (j *Job) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	j.node = node
	if !decoder.DecodeFields(node, j) {
		return
	}
	validateOnDemandKeys(decoder, node, j.OnDemand, "params", "lifecycle")
	validateParamNames(decoder, node.Get("params"))
	isCountOnly := j.File == "" && j.Spec == nil
	switch {
	case j.File != "" && j.Spec != nil:
		decoder.Errorf(node.Pos, "set `file` or `spec`, not both")
	case j.Vars != nil && j.File == "":
		decoder.Errorf(j.Vars.Pos, "`vars` need an HCL `file`; in an inline spec, use ${values.NAME}")
	case isCountOnly && j.OnDemand:
		decoder.Errorf(node.Pos, "an `on_demand` job needs `file` or `spec`")
	case isCountOnly && len(j.Allocations) == 0:
		decoder.Errorf(node.Pos, "a job needs `file`, `spec` or `allocations`")
	case j.OnDemand && len(j.During) > 0:
		decoder.Errorf(node.Get("during").Pos, "an `on_demand` job cannot have windows")
	}
}

// SetKey parses the job's key, which is ID or namespace/ID.
func (j *Job) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	j.Origin.SetKey(decoder, field)
	j.ID = field.Key
	namespace, id, hasNamespace := strings.Cut(field.Key, "/")
	if hasNamespace {
		j.Namespace = namespace
		j.ID = id
	}
	hasInvalidNamespace := hasNamespace && (namespace == "" || namespace == "*")
	hasInvalidChar := strings.ContainsFunc(field.Key, unicode.IsSpace) || strings.ContainsFunc(field.Key, unicode.IsControl)
	segments := strings.Split(field.Key, "/")
	switch {
	case j.ID == "" || hasInvalidNamespace || hasInvalidChar:
		decoder.Errorf(field.Pos, "a job's key is its ID or namespace/ID, without spaces")
	case slices.Contains(segments, ".") || slices.Contains(segments, ".."):
		decoder.Errorf(field.Pos, "a job's ID is part of Nomad's URLs, so it cannot have . or .. between slashes")
	}
}

// finalizeJobs loads each job's spec, validates its counts, and rejects two keys for the same Nomad job.
func (s *State) finalizeJobs(decoder *yamlnode.Decoder, reader *fileset.Reader) {
	jobsByKey := map[jobKey]*Job{}
	for _, name := range slices.Sorted(maps.Keys(s.Jobs)) {
		job := s.Jobs[name]
		job.loadDefinition(decoder, reader)
		job.validateCounts(decoder)
		for _, window := range job.During {
			s.windows = append(s.windows, window.Window)
		}
		key := s.buildJobKey(job)
		if existingJob := jobsByKey[key]; existingJob != nil {
			decoder.Errorf(job.Pos, "jobs `%s` and `%s` at %s are the same job", job.Name, existingJob.Name, existingJob.Pos)
		}
		jobsByKey[key] = job
	}
	s.resolveSlotSources(decoder, jobsByKey)
}

// jobKey identifies a Nomad job as far as the configuration determines it.
type jobKey struct{ namespace, id string }

func (s *State) buildJobKey(job *Job) jobKey {
	return jobKey{namespace: cmp.Or(job.Namespace, cmp.Or(s.Nomad, &Nomad{}).Namespace), id: job.ID}
}
