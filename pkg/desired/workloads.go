package desired

import (
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Workload is an on-demand job or program, with the settings that `damper run` needs to start it.
type Workload struct {
	Origin
	ID        resource.ID
	Params    Params
	Lifecycle Lifecycle
	// Warnings has the reasons for which the references of a published definition are unresolved.
	Warnings yamlnode.Errors

	// Either Job is set, or Program and Supervisor are.
	Job        *Job
	Program    *Program
	Supervisor Supervisor
}

// Workloads returns the on-demand jobs and programs, sorted by ID.
func (s *State) Workloads() []*Workload {
	var workloads []*Workload
	for _, job := range s.Jobs {
		if job.OnDemand {
			workloads = append(workloads, &Workload{Origin: job.Origin, ID: resource.KindJob.ID(job.Name), Params: job.Params, Lifecycle: job.Lifecycle, Job: job})
		}
	}
	for _, program := range s.Programs {
		if program.OnDemand {
			workloads = append(workloads, &Workload{
				Origin:     program.Origin,
				ID:         resource.KindProgram.ID(program.Name),
				Params:     program.Params,
				Lifecycle:  program.Lifecycle,
				Program:    program,
				Supervisor: s.Supervisor,
			})
		}
	}
	slices.SortFunc(workloads, func(a, b *Workload) int { return a.ID.Compare(b.ID) })
	return workloads
}

// FindWorkload returns the on-demand job or program with id.
func (s *State) FindWorkload(id resource.ID) (*Workload, error) {
	var declaredIDs []string
	for _, workload := range s.Workloads() {
		if workload.ID == id {
			return workload, nil
		}
		declaredIDs = append(declaredIDs, workload.ID.String())
	}
	if isDeclared, _ := s.findJobOrProgram(id); isDeclared {
		return nil, fmt.Errorf("%s is managed by the controller; set `on_demand: true` to start it with `damper run`", id)
	}
	return nil, fmt.Errorf("the configuration declares no %s%s", id, textutil.FormatSuggestion(id.String(), declaredIDs))
}

// findJobOrProgram reports whether id is a declared job or program, and whether it is on demand.
func (s *State) findJobOrProgram(id resource.ID) (isDeclared, isOnDemand bool) {
	switch id.Kind {
	case resource.KindJob:
		if job := s.Jobs[id.Name]; job != nil {
			return true, job.OnDemand
		}
	case resource.KindProgram:
		if program := s.Programs[id.Name]; program != nil {
			return true, program.OnDemand
		}
	}
	return false, false
}

// FindLifecycle returns the lifecycle of the job or program with id, or the zero Lifecycle if it is not declared.
func (s *State) FindLifecycle(id resource.ID) Lifecycle {
	switch id.Kind {
	case resource.KindJob:
		if job := s.Jobs[id.Name]; job != nil {
			return job.Lifecycle
		}
	case resource.KindProgram:
		if program := s.Programs[id.Name]; program != nil {
			return program.Lifecycle
		}
	}
	return Lifecycle{}
}

func (s *State) validateWorkloads(decoder *yamlnode.Decoder) {
	for _, workload := range s.Workloads() {
		switch {
		case len(decoder.Errors) > 0: // the workload may be only partially decoded
		case workload.Job != nil && workload.Job.Definition.Outline.IsPeriodic:
			decoder.Errorf(workload.Pos, "%s is periodic, so Nomad decides when it runs; it cannot be `on_demand`", workload.ID)
		default:
			workload.validateParamReferences(decoder)
			if _, err := workload.EncodeDefinition(); err != nil {
				decoder.Warnf(workload.Pos, "%s can run only with -f: %v", workload.ID, err)
			}
		}
	}
}
