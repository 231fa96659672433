package jobs

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// namespaceListing holds the declared and the recorded jobs of one namespace.
// If err is set, it holds only the declared jobs.
type namespaceListing struct {
	namespace string
	jobsByID  map[string]*job
	err       error
}

// listNamespaces lists every namespace that may hold a job in scope. Each is listed
// by name, because a wildcard list omits unreadable namespaces without an error.
func (h *Handler) listNamespaces(ctx context.Context, state *desired.State, scope reconcile.Scope, declaredByKey map[jobKey]*desired.Job) ([]namespaceListing, error) {
	listAll := func(ctx context.Context, namespaces []string) []namespaceListing {
		listings := make([]namespaceListing, len(namespaces))
		runConcurrently(len(namespaces), func(i int) {
			listings[i] = h.listNamespace(ctx, state, scope, namespaces[i], declaredByKey)
		})
		return listings
	}
	referencedNamespaces := h.collectReferencedNamespaces(state, scope)
	if _, includesAllJobs := scope.Names(resource.KindJob); !includesAllJobs {
		return listAll(ctx, referencedNamespaces), nil
	}
	var referencedListings, otherListings []namespaceListing
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		referencedListings = listAll(ctx, referencedNamespaces)
		return nil
	})
	group.Go(func() error {
		recordedNamespaces, err := store.ListNomadNamespaces(ctx, h.client, store.JobTable)
		unreferencedNamespaces := slices.DeleteFunc(recordedNamespaces, func(namespace string) bool { return slices.Contains(referencedNamespaces, namespace) })
		otherListings = listAll(ctx, unreferencedNamespaces)
		return err
	})
	err := group.Wait()
	return append(referencedListings, otherListings...), err
}

// collectReferencedNamespaces returns the namespaces of the jobs that scope names, or of all declared jobs.
func (h *Handler) collectReferencedNamespaces(state *desired.State, scope reconcile.Scope) []string {
	names, includesAllJobs := scope.Names(resource.KindJob)
	if includesAllJobs {
		if len(state.Jobs) == 0 {
			return []string{h.client.Namespace()}
		}
		names = slices.Collect(maps.Keys(state.Jobs))
	}
	var namespaces []string
	for _, name := range names {
		namespace, _, isQualified := strings.Cut(name, "/")
		if declaredJob := state.Jobs[name]; declaredJob != nil {
			namespace = h.resolveJobKey(declaredJob).namespace
		} else if !isQualified {
			namespace = h.client.Namespace()
		}
		namespaces = append(namespaces, namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

func (h *Handler) listNamespace(ctx context.Context, state *desired.State, scope reconcile.Scope, namespace string, declaredByKey map[jobKey]*desired.Job) namespaceListing {
	jobsByID := map[string]*job{}
	for key, declaredJob := range declaredByKey {
		resourceID := resource.KindJob.ID(declaredJob.Name)
		if key.namespace == namespace && scope.Contains(resourceID) {
			jobsByID[key.id] = &job{key: key, resourceID: resourceID, declared: declaredJob}
		}
	}
	contents, err := h.fetchNamespaceContents(ctx, namespace, jobsByID)
	if err != nil {
		return namespaceListing{namespace: namespace, jobsByID: jobsByID, err: err}
	}
	for _, storedRecord := range contents.records {
		key := jobKey{namespace: namespace, id: storedRecord.Name}
		resourceID := h.buildResourceID(state, key)
		if declaredByKey[key] == nil && storedRecord.Value.DefaultNamespace == h.client.Namespace() && scope.Contains(resourceID) {
			jobsByID[key.id] = &job{key: key, resourceID: resourceID, stub: contents.stubsByID[key.id]}
		}
		if j := jobsByID[key.id]; j != nil {
			j.stored = storedRecord
			j.record = storedRecord.Value
		}
	}
	// An allocation or deployment that is older than the job belongs to a purged job with the same ID.
	for _, allocation := range contents.allocations {
		if j := jobsByID[allocation.JobID]; j != nil && j.stub != nil && allocation.CreateIndex >= j.stub.CreateIndex {
			j.allocations = append(j.allocations, allocation)
		}
	}
	for _, deployment := range contents.deployments {
		if j := jobsByID[deployment.JobID]; j != nil && j.stub != nil && deployment.JobCreateIndex == j.stub.CreateIndex {
			j.deployments = append(j.deployments, deployment)
		}
	}
	return namespaceListing{namespace: namespace, jobsByID: jobsByID}
}

// namespaceContents holds the responses to the list requests for one namespace.
type namespaceContents struct {
	records     []store.Record[record]
	stubsByID   map[string]*api.JobListStub
	allocations []*api.AllocationListStub
	deployments []*api.Deployment
}

// fetchNamespaceContents also fetches the jobs in declaredByID, concurrently with the later lists.
func (h *Handler) fetchNamespaceContents(ctx context.Context, namespace string, declaredByID map[string]*job) (namespaceContents, error) {
	contents := namespaceContents{stubsByID: map[string]*api.JobListStub{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		contents.records, err = h.getRecordTable(namespace).List(ctx, "")
		return err
	})
	// Deployments are listed after allocations, so no allocation is read without its deployment.
	group.Go(func() error {
		stubs, err := h.client.ListJobs(ctx, namespace, "")
		if err != nil {
			return err
		}
		var existingJobs []*job
		for _, stub := range stubs {
			contents.stubsByID[stub.ID] = stub
			if j := declaredByID[stub.ID]; j != nil {
				j.stub = stub
				existingJobs = append(existingJobs, j)
			}
		}
		group.Go(func() error {
			runConcurrently(len(existingJobs), func(i int) { h.fetchJobIfChanged(ctx, existingJobs[i]) })
			return nil
		})
		// In a namespace without jobs, this request still verifies the token's read-job capability.
		contents.allocations, err = h.client.ListAllocations(ctx, namespace)
		if err != nil || len(stubs) == 0 {
			return err
		}
		contents.deployments, err = h.client.ListDeployments(ctx, namespace)
		return err
	})
	err := group.Wait()
	return contents, err
}
