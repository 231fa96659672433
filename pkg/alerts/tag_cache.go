package alerts

import (
	"context"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/alerts/model"
)

const (
	// Problem events use a shorter tag TTL than start and success events, which are far more frequent.
	problemTagTTL = time.Minute
	defaultTagTTL = 10 * time.Minute
	// maxSingleDAGReads is the number of DAGs above which one listing is cheaper than a request for each.
	maxSingleDAGReads = 3
)

// tagCache caches the tags of DAGs, which Airflow does not return with a run.
type tagCache struct {
	client *airflow.Client

	mu       sync.Mutex
	entries  map[string]tagCacheEntry // keyed by DAG ID
	listedAt time.Time
}

type tagCacheEntry struct {
	tags   []string
	readAt time.Time
}

func newTagCache(client *airflow.Client) *tagCache {
	return &tagCache{client: client, entries: map[string]tagCacheEntry{}}
}

// populateTags sets DAGTags in events. If that required a listing of all DAGs, it returns the listing.
// With hasFiringAlerts it lists the DAGs every defaultTagTTL even without events, to detect deleted DAGs.
func (c *tagCache) populateTags(ctx context.Context, events []model.Event, hasFiringAlerts bool) (tagsOfAllDAGs map[string][]string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	staleDAGs := map[string]bool{}
	preferListing := hasFiringAlerts
	for _, event := range events {
		age := now.Sub(c.entries[event.DAG].readAt)
		if event.DAG != "" && (age > defaultTagTTL || age > problemTagTTL && event.IsProblem()) {
			staleDAGs[event.DAG] = true
			preferListing = preferListing || !event.IsProblem()
		}
	}
	// One listing serves all starts and successes for defaultTagTTL, whereas each would otherwise need a request.
	if len(staleDAGs) > maxSingleDAGReads || preferListing && now.Sub(c.listedAt) > defaultTagTTL {
		tagsOfAllDAGs, err = c.client.GetDAGTags(ctx, "")
		if err != nil {
			return nil, err
		}
		c.listedAt = now
		clear(c.entries)
		for dagID, tags := range tagsOfAllDAGs {
			c.entries[dagID] = tagCacheEntry{tags: tags, readAt: now}
		}
	}
	for dagID := range staleDAGs {
		tagsByDAG := tagsOfAllDAGs
		if tagsByDAG == nil {
			tagsByDAG, err = c.client.GetDAGTags(ctx, dagID)
			if err != nil {
				return nil, err
			}
		}
		c.entries[dagID] = tagCacheEntry{tags: tagsByDAG[dagID], readAt: now}
	}
	for i, event := range events {
		events[i].DAGTags = c.entries[event.DAG].tags
	}
	return tagsOfAllDAGs, nil
}
