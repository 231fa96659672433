package pools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const maxDAGsInMessage = 3

// describeOccupancy returns the slots that tasks occupy in a pool, or "". Airflow deletes an occupied pool without a check.
func describeOccupancy(pool airflow.Pool) string {
	var parts []string
	for _, usage := range []struct {
		slotCount int
		taskState string
	}{{pool.Running, "running"}, {pool.Queued, "queued"}, {pool.Scheduled, "scheduled"}, {pool.Deferred, "deferred"}} {
		if usage.slotCount > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", usage.slotCount, usage.taskState))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "the pool has tasks (slots: " + strings.Join(parts, ", ") + ")"
}

// referenceFinder finds the DAGs whose tasks reference a pool. Without the pool, those tasks would never be scheduled.
type referenceFinder struct {
	client    *airflow.Client
	taskPools *airflow.TaskPoolCache

	mu         sync.Mutex
	dagsByPool map[string][]string // the result of the last findReferences call
}

func newReferenceFinder(client *airflow.Client) *referenceFinder {
	return &referenceFinder{client: client, taskPools: airflow.NewTaskPoolCache(client)}
}

// clearCache is called for each full read.
func (f *referenceFinder) clearCache() { f.taskPools.Clear() }

// markReferencedPools sets InUseReason of the orphans that a DAG references, paused or not, and Err if the search fails.
func (f *referenceFinder) markReferencedPools(ctx context.Context, orphans []*reconcile.ObjectState) {
	if len(orphans) == 0 {
		return
	}
	dagsByPool, err := f.findReferences(ctx, orphans)
	for _, orphan := range orphans {
		switch dags := dagsByPool[orphan.ID.Name]; {
		case len(dags) > 0:
			orphan.InUseReason = "referenced by tasks of " + textutil.JoinFirst(dags, maxDAGsInMessage)
		case err != nil:
			orphan.Err = fmt.Errorf("check whether a DAG references the pool: %w", err)
		}
	}
}

// findReferences sends one request for each DAG. A delete can be deferred for weeks, so the DAGs that blocked the
// delete in the previous search are queried first, which usually avoids the other requests.
func (f *referenceFinder) findReferences(ctx context.Context, orphans []*reconcile.ObjectState) (map[string][]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	dags, err := f.client.ListDAGs(ctx)
	if err != nil {
		return nil, err
	}
	wasBlocking := map[string]bool{}
	for _, orphan := range orphans {
		for _, dag := range f.dagsByPool[orphan.ID.Name] {
			wasBlocking[dag] = true
		}
	}
	previouslyBlockingDAGs := slices.DeleteFunc(slices.Clone(dags), func(dag airflow.DAG) bool { return !wasBlocking[formatDAGID(dag)] })
	f.dagsByPool, err = f.queryPools(ctx, previouslyBlockingDAGs)
	if slices.ContainsFunc(orphans, func(orphan *reconcile.ObjectState) bool { return f.dagsByPool[orphan.ID.Name] == nil }) {
		f.dagsByPool, err = f.queryPools(ctx, dags)
	}
	return f.dagsByPool, err
}

// queryPools groups dags by the pools that they reference. With the cache, the
// read just before a delete queries only the DAGs that were parsed since the plan.
func (f *referenceFinder) queryPools(ctx context.Context, dags []airflow.DAG) (map[string][]string, error) {
	poolsByDAG, err := f.taskPools.ListByDAG(ctx, dags)
	dagsByPool := map[string][]string{}
	for _, dag := range dags {
		for _, usage := range poolsByDAG[dag.ID] {
			dagsByPool[usage.Pool] = append(dagsByPool[usage.Pool], formatDAGID(dag))
		}
	}
	return dagsByPool, err
}

func formatDAGID(dag airflow.DAG) string { return resource.KindDAG.ID(dag.ID).String() }
