package holds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// PoolResize is a change of a pool's slots.
type PoolResize struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// PoolResizes has the resize of each pool, by name.
type PoolResizes map[string]PoolResize

// inheritResizes adds the resizes of source for the pools that r does not have.
func (r *record) inheritResizes(source record) {
	if len(source.Resizes) == 0 {
		return
	}
	merged := maps.Clone(source.Resizes)
	maps.Copy(merged, r.Resizes)
	r.Resizes = merged
}

// isResizePending reports whether the pools may not have the record's Slots yet, as after an operator has edited them.
func (r *record) isResizePending() bool {
	if r.Slots == nil {
		return false
	}
	return !r.IsResized || slices.ContainsFunc(slices.Collect(maps.Values(r.Resizes)), func(resize PoolResize) bool { return resize.To != *r.Slots })
}

// getHeldSlots returns the slots that the hold sets, or has inherited from a hold that it replaced. It may return nil.
func (r *record) getHeldSlots() *int {
	if r.Slots != nil || len(r.Resizes) == 0 {
		return r.Slots
	}
	return new(r.Resizes[slices.Min(slices.Collect(maps.Keys(r.Resizes)))].To)
}

// listMatchingPools returns the existing pools that id matches, except damper's apply locks.
func (s *Store) listMatchingPools(ctx context.Context, id resource.ID) ([]airflow.Pool, error) {
	pools, err := s.airflow.ListOrGet(ctx, []string{id.Name}, resource.IsGlob(id.Name), s.airflow.ListPools, s.airflow.GetPool)
	return slices.DeleteFunc(pools, func(pool airflow.Pool) bool {
		return !resource.MatchGlob(id.Name, pool.Name) || strings.HasPrefix(pool.Name, desired.LockPoolPrefix)
	}), err
}

// checkResize returns an error if the hold can resize no pool, so that no hold is stored.
func (s *Store) checkResize(ctx context.Context, hold reconcile.Hold) error {
	pools, err := s.listMatchingPools(ctx, hold.ID)
	if err != nil {
		return err
	}
	if len(pools) == 0 {
		return errors.New("no such pool exists, so --slots has nothing to resize")
	}
	version, err := s.airflow.GetVersion(ctx)
	if err != nil {
		return err
	}
	return version.CheckPool(airflow.Pool{Name: pools[0].Name, Slots: *hold.Slots})
}

// resizePools stores the original slots before it writes a pool, so that no crash loses them. It returns the entry as last stored.
func (s *Store) resizePools(ctx context.Context, entry *holdEntry) (*holdEntry, error) {
	pools, err := s.listMatchingPools(ctx, entry.id)
	if err != nil {
		return nil, err
	}
	// Any process stores the original slots before it resizes, so this listing has them for each pool that was read as resized.
	entries, err := s.listEntries(ctx)
	if err != nil {
		return nil, err
	}
	heldSlots := *entry.stored.Value.Slots
	resizes := PoolResizes{}
	for i, pool := range pools {
		resizes[pool.Name] = PoolResize{From: findOriginalSlots(entries, pool), To: heldSlots}
		pools[i].Slots = heldSlots
	}
	isCurrent := func(current *holdEntry) bool {
		return !current.isExpired && current.stored.Value.isResizePending() && *current.stored.Value.Slots == heldSlots
	}
	entry, err = s.modifyEntry(ctx, entry, func(current *holdEntry) {
		if isCurrent(current) {
			current.stored.Value.Resizes = resizes
			current.stored.Value.IsResized = false
		}
	})
	if err != nil || !isCurrent(entry) {
		return entry, err
	}
	if err := s.setSlots(ctx, pools); err != nil {
		return nil, err
	}
	// If the hold was released during the writes, this stores it as expired, and the next apply restores the pools.
	return s.modifyEntry(ctx, entry, func(current *holdEntry) {
		current.stored.Value.inheritResizes(record{Resizes: resizes})
		current.stored.Value.IsResized = current.stored.Value.IsResized || isCurrent(current)
	})
}

// findOriginalSlots returns the slots that pool had before any hold resized it.
func findOriginalSlots(entries []*holdEntry, pool airflow.Pool) int {
	for _, entry := range entries {
		if resize, isResized := entry.stored.Value.Resizes[pool.Name]; isResized {
			return resize.From
		}
	}
	return pool.Slots
}

// restorePools undoes the resizes of endedEntries, except for a pool that an operator has resized since. It returns its writes.
func (s *Store) restorePools(ctx context.Context, state *desired.State, endedEntries []*holdEntry) (PoolResizes, error) {
	var names []string
	for _, entry := range endedEntries {
		names = slices.AppendSeq(names, maps.Keys(entry.stored.Value.Resizes))
	}
	if len(names) == 0 || s.airflow == nil {
		return PoolResizes{}, nil
	}
	pools, err := s.airflow.ListOrGet(ctx, mergeSorted(names), false, s.airflow.ListPools, s.airflow.GetPool)
	if err != nil {
		return nil, err
	}
	activeEntries, err := s.listEntries(ctx)
	if err != nil {
		return nil, err
	}
	activeEntries = slices.DeleteFunc(activeEntries, func(entry *holdEntry) bool {
		// An entry with the name of an expired one has replaced it.
		isReleased := func(ended *holdEntry) bool { return !ended.isExpired && ended.stored.Name == entry.stored.Name }
		return entry.isExpired || slices.ContainsFunc(endedEntries, isReleased)
	})
	restores := PoolResizes{}
	var writes []airflow.Pool
	for _, pool := range pools {
		if !slices.ContainsFunc(endedEntries, func(entry *holdEntry) bool { return entry.hasSetSlots(pool) }) {
			continue
		}
		slots := selectRestoredSlots(state, activeEntries, pool, findOriginalSlots(endedEntries, pool))
		if slots != pool.Slots {
			restores[pool.Name] = PoolResize{From: pool.Slots, To: slots}
			pool.Slots = slots
			writes = append(writes, pool)
		}
	}
	if err := s.setSlots(ctx, writes); err != nil {
		return nil, err
	}
	return restores, nil
}

// hasSetSlots reports whether the live slots of pool come from this hold, or from one that it replaced.
func (e *holdEntry) hasSetSlots(pool airflow.Pool) bool {
	resize, isResized := e.stored.Value.Resizes[pool.Name]
	return isResized && (resize.To == pool.Slots || e.stored.Value.isResizePending())
}

// selectRestoredSlots returns the lowest slots of the active holds that resize pool. Without one, it returns originalSlots,
// or the declared slots if those are lower: the scheduler could otherwise fill the excess before the next pass.
func selectRestoredSlots(state *desired.State, activeEntries []*holdEntry, pool airflow.Pool, originalSlots int) int {
	var candidates []int
	for _, entry := range activeEntries {
		if resize, isResized := entry.stored.Value.Resizes[pool.Name]; isResized {
			candidates = append(candidates, resize.To)
		}
	}
	now := time.Now()
	declared := state.Pools[pool.Name]
	switch {
	case len(candidates) > 0:
	case declared != nil && declared.SlotSourceAt(now) != nil:
		// The allocations behind originalSlots may have stopped, so only the next scaling step may add slots.
		candidates = []int{originalSlots, pool.Slots}
	case declared != nil && declared.Drift != desired.Keep:
		candidates = []int{originalSlots, declared.SlotsAt(now)}
	default:
		return originalSlots
	}
	candidates = slices.DeleteFunc(candidates, func(slots int) bool { return slots == airflow.UnlimitedSlots })
	if len(candidates) == 0 {
		return airflow.UnlimitedSlots
	}
	return slices.Min(candidates)
}

func (s *Store) setSlots(ctx context.Context, pools []airflow.Pool) error {
	if len(pools) == 0 {
		return nil
	}
	var errs []error
	for i, err := range s.airflow.UpdatePoolSlots(ctx, pools) {
		if err != nil && !errors.Is(err, airflow.ErrNotFound) {
			errs = append(errs, fmt.Errorf("set pool/%s to slots: %d: %w", pools[i].Name, pools[i].Slots, err))
		}
	}
	return summarizeErrors(errs, "pools")
}
