package nomadtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

func getJobKey(r *http.Request) objectKey {
	return objectKey{namespace: getNamespace(r), name: r.PathValue("id")}
}

// withJob returns an endpoint that responds with 404 if the job in the request's path does not exist.
func (s *Server) withJob(handle func(*http.Request, *jobState) response) endpoint {
	return func(r *http.Request) response {
		state := s.jobs[getJobKey(r)]
		if state == nil {
			return newTextResponse(http.StatusNotFound, "job not found")
		}
		return handle(r, state)
	}
}

func (s *Server) handleListJobs(r *http.Request) response {
	stubs := []*api.JobListStub{}
	for _, state := range selectListed(r, s.jobs) {
		job := state.currentVersion()
		stubs = append(stubs, &api.JobListStub{
			ID:             *job.ID,
			Namespace:      *job.Namespace,
			Type:           *job.Type,
			Stop:           *job.Stop,
			Status:         state.computeStatus(),
			CreateIndex:    *job.CreateIndex,
			ModifyIndex:    *job.ModifyIndex,
			JobModifyIndex: *job.JobModifyIndex,
			SubmitTime:     *job.SubmitTime,
		})
	}
	return newJSONResponse(http.StatusOK, stubs)
}

func (s *Server) handleGetJob(_ *http.Request, state *jobState) response {
	job := *state.currentVersion()
	job.Status = new(state.computeStatus())
	return newJSONResponse(http.StatusOK, job)
}

// handleGetSubmission responds as for a job that was registered without its source.
func (s *Server) handleGetSubmission(*http.Request, *jobState) response {
	return newTextResponse(http.StatusNotFound, "job source not found")
}

// canonicalizeJob applies the server's defaults. The namespace parameter overrides the job's namespace.
func canonicalizeJob(r *http.Request, job *api.Job) objectKey {
	const defaultPriority = 50
	job.Namespace = new(getNamespace(r))
	job.Canonicalize()
	job.Priority = new(cmp.Or(*job.Priority, defaultPriority))
	return objectKey{namespace: *job.Namespace, name: *job.ID}
}

// checkModifyIndex returns the text of Nomad's conflict error, or "" if index is the modify index of state, which may
// be nil.
func checkModifyIndex(state *jobState, index uint64) string {
	prefix := fmt.Sprintf("%s %d: ", api.RegisterEnforceIndexErrPrefix, index)
	switch {
	case state == nil && index != 0:
		return prefix + "job does not exist"
	case state != nil && index == 0:
		return prefix + "job already exists"
	case state != nil && index != *state.currentVersion().JobModifyIndex:
		return fmt.Sprintf("%sjob exists with conflicting job modify index: %d", prefix, *state.currentVersion().JobModifyIndex)
	}
	return ""
}

func (s *Server) handleRegisterJob(r *http.Request) response {
	var request api.JobRegisterRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Job == nil {
		return newTextResponse(http.StatusBadRequest, "decode job: %v", err)
	}
	job := request.Job
	key := canonicalizeJob(r, job)
	state := s.jobs[key]
	if conflict := checkModifyIndex(state, request.JobModifyIndex); request.EnforceIndex && conflict != "" {
		return newTextResponse(http.StatusInternalServerError, "%s", conflict)
	}
	switch {
	case state == nil:
		state = &jobState{stderrByAllocationID: map[string]string{}}
		s.jobs[key] = state
	case *state.currentVersion().Type != *job.Type:
		return newTextResponse(http.StatusInternalServerError, "cannot update job from type %q to %q", *state.currentVersion().Type, *job.Type)
	case diffJobs(state.currentVersion(), job).Type == diffNone:
		// As in Nomad, the index in this response is not the job's.
		return newJSONResponse(http.StatusOK, api.JobRegisterResponse{JobModifyIndex: s.incrementIndex()})
	}
	s.submitVersion(state, job)
	return newJSONResponse(http.StatusOK, api.JobRegisterResponse{JobModifyIndex: *job.JobModifyIndex})
}

func (s *Server) handlePlanJob(r *http.Request) response {
	var request api.JobPlanRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Job == nil {
		return newTextResponse(http.StatusBadRequest, "decode job: %v", err)
	}
	job := request.Job
	plan := api.JobPlanResponse{
		Diff:        &api.JobDiff{Type: diffAdded, ID: r.PathValue("id")},
		Annotations: &api.PlanAnnotations{DesiredTGUpdates: map[string]*api.DesiredUpdates{}},
	}
	state := s.jobs[canonicalizeJob(r, job)]
	if state == nil {
		state = &jobState{}
	} else {
		plan.JobModifyIndex = *state.currentVersion().JobModifyIndex
		plan.Diff = diffJobs(state.currentVersion(), job)
	}
	for _, group := range job.TaskGroups {
		plan.Annotations.DesiredTGUpdates[*group.Name] = state.planGroup(job, group, plan.Diff.Type != diffNone)
	}
	return newJSONResponse(http.StatusOK, plan)
}

func (s *Server) handleScaleJob(r *http.Request, state *jobState) response {
	var request api.ScalingRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Count == nil {
		return newTextResponse(http.StatusBadRequest, "decode scaling request: %v", err)
	}
	job := convertJSON[*api.Job](state.currentVersion())
	group := job.LookupTaskGroup(request.Target["Group"])
	conflict := checkModifyIndex(state, request.JobModifyIndex)
	switch {
	case group == nil:
		return newTextResponse(http.StatusBadRequest, "task group %q specified for scaling does not exist in job", request.Target["Group"])
	case state.findActiveDeployment() != nil:
		return newTextResponse(http.StatusBadRequest, "job scaling blocked due to active deployment")
	case request.JobModifyIndex != 0 && conflict != "":
		return newTextResponse(http.StatusInternalServerError, "%s", conflict)
	}
	group.Count = new(int(*request.Count))
	s.submitVersion(state, job)
	return newJSONResponse(http.StatusOK, api.JobRegisterResponse{JobModifyIndex: *job.JobModifyIndex})
}

func (s *Server) handleStopJob(r *http.Request) response {
	key := getJobKey(r)
	switch state := s.jobs[key]; {
	case r.URL.Query().Get("purge") == "true":
		delete(s.jobs, key)
		s.incrementIndex()
	case state != nil:
		job := convertJSON[*api.Job](state.currentVersion())
		job.Stop = new(true)
		s.submitVersion(state, job)
	}
	return newJSONResponse(http.StatusOK, api.JobDeregisterResponse{EvalID: "deregister"})
}

func (s *Server) handleEvaluateJob(r *http.Request, state *jobState) response {
	var request api.JobEvaluateRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return newTextResponse(http.StatusBadRequest, "decode evaluation request: %v", err)
	}
	s.addEvaluation(state)
	if request.EvalOptions.ForceReschedule {
		s.rescheduleAllocations(state, true)
	}
	return newJSONResponse(http.StatusOK, api.JobRegisterResponse{EvalID: "evaluate"})
}

func (s *Server) handleListEvaluations(r *http.Request) response {
	evaluations := []*api.Evaluation{}
	if state := s.jobs[getJobKey(r)]; state != nil {
		evaluations = append(evaluations, state.evaluations...)
	}
	return newJSONResponse(http.StatusOK, evaluations)
}

func (s *Server) handleListJobAllocations(r *http.Request) response {
	allocations := []*api.AllocationListStub{}
	if state := s.jobs[getJobKey(r)]; state != nil {
		allocations = append(allocations, state.allocations...)
	}
	return newJSONResponse(http.StatusOK, allocations)
}

func (s *Server) handleListJobDeployments(r *http.Request) response {
	deployments := []*api.Deployment{}
	if state := s.jobs[getJobKey(r)]; state != nil {
		deployments = append(deployments, state.deployments...)
	}
	return newJSONResponse(http.StatusOK, deployments)
}

func (s *Server) handleListAllocations(r *http.Request) response {
	allocations := []api.AllocationListStub{}
	for _, state := range selectListed(r, s.jobs) {
		for _, allocation := range state.allocations {
			stub := *allocation
			if r.URL.Query().Get("task_states") == "false" {
				stub.TaskStates = nil
			}
			allocations = append(allocations, stub)
		}
	}
	return newJSONResponse(http.StatusOK, allocations)
}

func (s *Server) handleListDeployments(r *http.Request) response {
	deployments := []*api.Deployment{}
	for _, state := range selectListed(r, s.jobs) {
		deployments = slices.Concat(deployments, state.deployments)
	}
	return newJSONResponse(http.StatusOK, deployments)
}

// handleReadLog supports only stderr, with origin=end and plain=true.
func (s *Server) handleReadLog(r *http.Request) response {
	tailBytes, err := strconv.Atoi(r.URL.Query().Get("offset"))
	if err != nil || r.URL.Query().Get("type") != "stderr" {
		return s.handleUnimplemented(r)
	}
	for _, state := range s.jobs {
		if stderr, ok := state.stderrByAllocationID[r.PathValue("id")]; ok {
			return newTextResponse(http.StatusOK, "%s", stderr[max(0, len(stderr)-tailBytes):])
		}
	}
	return newTextResponse(http.StatusNotFound, "unknown allocation ID %q", r.PathValue("id"))
}
