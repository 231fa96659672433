package watch

import (
	"context"
	"time"

	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport"
)

// holdCache is the latest listing of the holds.
type holdCache struct {
	items   []store.Item
	isValid bool
	// needsRefresh makes the next background pass list the holds. Other passes still use the cache.
	needsRefresh bool
	// A listing that started before cacheableAfter may miss a write that had not committed.
	cacheableAfter time.Time
}

// Invalidate discards the listing, and prevents caching a new one for commitLag.
func (c *holdCache) Invalidate(commitLag time.Duration) {
	c.isValid = false
	if time.Until(c.cacheableAfter) < commitLag {
		c.cacheableAfter = time.Now().Add(commitLag)
	}
}

func (c *holdCache) isUsable(ctx context.Context) bool {
	return c.isValid && (!c.needsRefresh || !transport.HasBackgroundPriority(ctx))
}

// HoldStore returns a store that is valid only for the hold table. Airflow 2 can list holds only with all
// other variables, which takes seconds, so there the listing is cached while the audit log shows no change.
func (w AuditLogWatcher) HoldStore() store.Store {
	return cachingHoldStore{Store: store.NewAirflow(w.Client), watcher: w}
}

// cachingHoldStore decorates the List method of a store.
type cachingHoldStore struct {
	store.Store
	watcher AuditLogWatcher
}

func (s cachingHoldStore) List(ctx context.Context, table string) ([]store.Item, error) {
	if version, err := s.watcher.Client.GetVersion(ctx); err != nil || version.FiltersVariablesByKey {
		return s.Store.List(ctx, table)
	}
	state := s.watcher.AuditLogState
	// The poll invalidates the cache if a hold has changed.
	if cache := state.getHoldCache(); cache.isUsable(ctx) && s.watcher.pollOnce(ctx) == nil {
		if cache := state.getHoldCache(); cache.isValid {
			return cache.items, nil
		}
	}
	startedAt := time.Now()
	items, err := s.Store.List(ctx, table)
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.holdCache.isValid && startedAt.Before(state.holdCache.cacheableAfter) {
		return items, err // a concurrent pass has cached a newer listing
	}
	state.holdCache.items = items
	state.holdCache.needsRefresh = false
	state.holdCache.isValid = err == nil && state.isCompleteLocked() && !startedAt.Before(state.holdCache.cacheableAfter)
	return items, err
}

func (s *AuditLogState) getHoldCache() holdCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holdCache
}
