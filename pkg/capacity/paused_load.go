package capacity

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

const (
	// scanIntervalPerRequest spaces the scans of a pool by their cost, so that the request rate
	// does not grow with the number of tasks or DAGs.
	scanIntervalPerRequest = 2 * time.Second
	// minScanRequestCount is one page of DAGs and one of tasks.
	minScanRequestCount = 2
	rowsPerRequest      = 100
)

// pausedLoad determines the slots of scheduled tasks whose DAG is paused. Airflow counts them as waiting, and never starts them.
//
// Airflow schedules no task of a paused DAG, so new tasks do not change that number, and an
// earlier result never delays a scale-up for them. Only a pause or an unpause needs another scan.
type pausedLoad struct {
	client *airflow.Client

	mu          sync.Mutex
	scansByPool map[string]scan
}

// scan is the result for one pool.
type scan struct {
	pausedSlots int
	err         error
	expiresAt   time.Time
}

// countSlots returns how many of the scheduledSlots of pool belong to paused DAGs.
func (l *pausedLoad) countSlots(ctx context.Context, pool string, scheduledSlots int) (int, error) {
	result := l.getScan(pool)
	switch {
	case scheduledSlots == 0:
		result = scan{expiresAt: computeExpiry(0, 0)}
		l.putScan(pool, result)
	case !time.Now().Before(result.expiresAt):
		result = l.scanPool(ctx, pool, scheduledSlots, result)
		if ctx.Err() == nil {
			l.putScan(pool, result)
		}
	}
	return min(result.pausedSlots, scheduledSlots), result.err
}

func (l *pausedLoad) scanPool(ctx context.Context, pool string, scheduledSlots int, previous scan) scan {
	pausedDAGs, err := l.client.ListPausedDAGIDs(ctx)
	var tasks []airflow.TaskInstance
	if len(pausedDAGs) > 0 {
		tasks, err = l.client.ListTasks(ctx, airflow.TaskFilter{Pool: pool, States: []string{airflow.StateScheduled}})
	}
	if errors.Is(err, airflow.ErrInconsistent) { // the scheduler changed the list between its pages on every attempt
		return scan{pausedSlots: previous.pausedSlots, expiresAt: computeExpiry(len(pausedDAGs), scheduledSlots)}
	}
	result := scan{err: err, expiresAt: computeExpiry(len(pausedDAGs), len(tasks))}
	for _, task := range tasks {
		if _, isPaused := slices.BinarySearch(pausedDAGs, task.DAG); isPaused {
			result.pausedSlots += task.PoolSlots
		}
	}
	return result
}

func computeExpiry(dagCount, taskCount int) time.Time {
	requestCount := minScanRequestCount + dagCount/rowsPerRequest + taskCount/rowsPerRequest
	return time.Now().Add(time.Duration(requestCount) * scanIntervalPerRequest)
}

func (l *pausedLoad) getScan(pool string) scan {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.scansByPool[pool]
}

func (l *pausedLoad) putScan(pool string, result scan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scansByPool[pool] = result
}
