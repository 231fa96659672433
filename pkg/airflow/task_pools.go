package airflow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// TaskPool is a pool that a DAG uses, and the task of that DAG that occupies the most slots in it.
type TaskPool struct {
	Pool  string
	Task  string
	Slots int
}

// ListTaskPools returns the pools that a DAG's tasks use, sorted by name.
func (c *Client) ListTaskPools(ctx context.Context, id string) ([]TaskPool, error) {
	type tasksJSON struct {
		Tasks []struct {
			ID    string  `json:"task_id"`
			Pool  string  `json:"pool"`
			Slots float64 `json:"pool_slots"` // Airflow serialises 1 as 1.0
		} `json:"tasks"`
	}
	body, err := c.fetchObjectJSON[tasksJSON](ctx, id, func(server *server) response { return server.dialect.getTasks(ctx, id) })
	if err != nil {
		return nil, fmt.Errorf("read the tasks of DAG %q: %w", id, err)
	}
	var pools []TaskPool
	for _, task := range body.Tasks {
		pools = append(pools, TaskPool{Pool: cmp.Or(task.Pool, DefaultPool), Task: task.ID, Slots: max(1, int(task.Slots))})
	}
	slices.SortFunc(pools, func(a, b TaskPool) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(b.Slots, a.Slots), cmp.Compare(a.Task, b.Task))
	})
	return slices.CompactFunc(pools, func(a, b TaskPool) bool { return a.Pool == b.Pool }), nil
}

// TaskPoolCache caches ListTaskPools until Airflow parses a DAG again. It is safe for concurrent use.
type TaskPoolCache struct {
	client *Client

	mu         sync.Mutex
	entryByDAG map[string]cachedTaskPools
}

type cachedTaskPools struct {
	parsedAt time.Time
	pools    []TaskPool
}

// NewTaskPoolCache returns an empty cache.
func NewTaskPoolCache(client *Client) *TaskPoolCache {
	return &TaskPoolCache{client: client, entryByDAG: map[string]cachedTaskPools{}}
}

// Clear discards all entries. Airflow may return a DAG's old tasks for several seconds after a parse.
func (c *TaskPoolCache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entryByDAG)
}

// ListByDAG sends one request for each of dags that is not cached. After an error, the result lacks only the DAGs that failed.
func (c *TaskPoolCache) ListByDAG(ctx context.Context, dags []DAG) (map[string][]TaskPool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	poolsByDAG := make(map[string][]TaskPool, len(dags))
	parsedAtByUncachedDAG := map[string]time.Time{}
	for _, dag := range dags {
		entry, isCached := c.entryByDAG[dag.ID]
		if isCached && entry.parsedAt.Equal(dag.LastParsedAt) {
			poolsByDAG[dag.ID] = entry.pools
		} else {
			parsedAtByUncachedDAG[dag.ID] = dag.LastParsedAt
		}
	}
	fetchedPools, errorsByDAG := c.client.GetEach(ctx, slices.Sorted(maps.Keys(parsedAtByUncachedDAG)), c.client.ListTaskPools)
	for dagID, parsedAt := range parsedAtByUncachedDAG {
		if errorsByDAG[dagID] == nil {
			poolsByDAG[dagID] = fetchedPools[dagID]
			c.entryByDAG[dagID] = cachedTaskPools{parsedAt: parsedAt, pools: fetchedPools[dagID]}
		}
	}
	return poolsByDAG, selectFirstError(errorsByDAG)
}
