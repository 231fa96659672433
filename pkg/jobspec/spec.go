// Package jobspec loads Nomad job specifications: inline YAML, HCL files and JSON
// files. It performs all validation that needs no server. Only converting HCL to
// a job needs one, because Nomad's parser is not available as a library.
package jobspec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Spec is a job definition with all the files that it refers to already read.
// Either Tree is set, or HCL and optionally Vars.
type Spec struct {
	Tree *yamlnode.Node // an inline spec, or a JSON file
	HCL  string         // with the calls of file() replaced by their results
	Vars *yamlnode.Node // a map of HCL variables, or nil

	Source  string // the unmodified file content; "" for an inline spec
	Outline Outline
	// Files has the path of the spec, and of each file that it passes to a filesystem function.
	Files []string
	path  string
	// fileEnvKeys names the env values that may come from file(), and may therefore be secrets.
	fileEnvKeys []string
	// randomCallErrors has one error for each call of an HCL function whose result is random.
	randomCallErrors yamlnode.Errors
}

// Outline contains the job attributes that can be determined without a server.
type Outline struct {
	ID, Namespace string   // "" if the spec omits it
	Type          string   // "" if only Nomad can evaluate it
	Groups        []string // nil if only Nomad can evaluate them
	HasChildJobs  bool     // the job is periodic or parameterized, so only its child jobs run
	IsPeriodic    bool
	Dispatch      *api.ParameterizedJobConfig // nil unless the job is parameterized
	// CountsByGroup is nil if the groups are dynamic, or if their counts do not determine the number of allocations.
	CountsByGroup map[string]GroupCounts
}

// CheckReconcilable records an error for each part of the spec that only `damper run` supports.
func (s *Spec) CheckReconcilable(nodeDecoder *yamlnode.Decoder) {
	nodeDecoder.Errors = append(nodeDecoder.Errors, s.randomCallErrors...)
	if s.Tree != nil && len(nodeDecoder.Errors) == 0 && len(ListNodeParamReferences(s.Tree)) > 0 {
		s.decodeTree(nodeDecoder, secret.Text.String) // checkTree accepts a parameter in place of a number
	}
}

// LoadInline validates a spec that is written in YAML, and records errors in nodeDecoder.
func LoadInline(nodeDecoder *yamlnode.Decoder, node *yamlnode.Node) *Spec {
	spec := &Spec{Tree: node}
	spec.checkTree(nodeDecoder)
	return spec
}

// Load reads and validates the HCL or JSON file at path, and records errors in
// nodeDecoder. pos is the position of path in the configuration.
func Load(nodeDecoder *yamlnode.Decoder, files *fileset.Reader, pos yamlnode.Pos, path string, vars *yamlnode.Node) *Spec {
	text, err := files.ReadText(path)
	if err != nil {
		nodeDecoder.Errorf(pos, "%v", err)
		return &Spec{}
	}
	spec := &Spec{Source: text, Vars: vars, path: path, Files: []string{path}}
	if !strings.HasPrefix(strings.TrimSpace(spec.Source), "{") {
		spec.loadHCL(nodeDecoder, files, path)
		return spec
	}
	if vars != nil {
		nodeDecoder.Errorf(vars.Pos, "`vars` requires an HCL jobspec, and %s is JSON", path)
	}
	spec.Tree = parseJSON(nodeDecoder, path, spec.Source)
	if spec.Tree != nil {
		spec.checkTree(nodeDecoder)
	}
	return spec
}

func parseJSON(nodeDecoder *yamlnode.Decoder, path, text string) *yamlnode.Node {
	// The YAML parser records positions, but does not support every JSON escape sequence.
	documents, errs := yamlnode.Parse(path, []byte(text))
	if len(errs) == 0 && len(documents) == 1 {
		return documents[0]
	}
	if tree, ok := yamlnode.ParseJSON(secret.Plain(text)); ok && len(documents) == 0 {
		return tree
	}
	nodeDecoder.Errors = append(nodeDecoder.Errors, errs...)
	if len(errs) == 0 {
		nodeDecoder.Errors.Add(yamlnode.Pos{File: path}, "expected one JSON object")
	}
	return nil
}

func (s *Spec) decodeTree(nodeDecoder *yamlnode.Decoder, formatText func(secret.Text) string) *api.Job {
	return s.newJobDecoder(nodeDecoder, formatText).decodeJob(s.Tree)
}

func (s *Spec) newJobDecoder(nodeDecoder *yamlnode.Decoder, formatText func(secret.Text) string) jobDecoder {
	return jobDecoder{nodeDecoder: nodeDecoder, formatText: formatText, wrapMapsAsBlocks: s.Source == ""}
}

var jobTypes = []string{api.JobTypeService, api.JobTypeBatch, api.JobTypeSystem, api.JobTypeSysbatch}

func (s *Spec) checkTree(nodeDecoder *yamlnode.Decoder) {
	initialErrorCount := len(nodeDecoder.Errors)
	decoder := s.newJobDecoder(nodeDecoder, secret.Text.String)
	decoder.skipsParams = true
	job := decoder.decodeJob(s.Tree)
	s.Outline = Outline{
		ID: derefString(job.ID), Namespace: derefString(job.Namespace), Type: cmp.Or(derefString(job.Type), api.JobTypeService),
		HasChildJobs: job.Periodic != nil || job.ParameterizedJob != nil, IsPeriodic: job.Periodic != nil, Dispatch: job.ParameterizedJob,
	}
	if len(nodeDecoder.Errors) > initialErrorCount {
		return
	}
	if !slices.Contains(jobTypes, s.Outline.Type) {
		nodeDecoder.Errorf(s.Tree.Pos, "unknown job type%s", textutil.FormatSuggestion(s.Outline.Type, jobTypes))
	}
	s.Outline.CountsByGroup = listTreeCounts(job, s.Outline.Type)
	if len(job.TaskGroups) == 0 {
		nodeDecoder.Errorf(s.Tree.Pos, "a job needs `task_groups`")
	}
	for i, group := range job.TaskGroups {
		name := derefString(group.Name)
		switch {
		case name == "":
			nodeDecoder.Errorf(s.Tree.Pos, "task group %d needs a `name`", i+1)
		case slices.Contains(s.Outline.Groups, name):
			nodeDecoder.Errorf(s.Tree.Pos, "two task groups are named `%s`", name)
		case len(group.Tasks) == 0 || slices.ContainsFunc(group.Tasks, func(task *api.Task) bool { return task.Name == "" || task.Driver == "" }):
			nodeDecoder.Errorf(s.Tree.Pos, "task group `%s` needs `tasks`, each with a `name` and a `driver`", name)
		}
		s.Outline.Groups = append(s.Outline.Groups, name)
	}
}

func derefString(pointer *string) string {
	if pointer == nil {
		return ""
	}
	return *pointer
}
