package holds

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

const (
	releaseRecordName   = "dags"
	releaseRecordFormat = 2 // format 1 is the same, in the plain encoding
)

// PauseReleases records which DAG pauses, by an operator or by the scheduler, were released.
type PauseReleases struct {
	table store.Table[releaseRecord]
	// readClock must use the clock that stamps the pauses.
	readClock func(context.Context) time.Time
}

type releaseRecord struct {
	Releases []pauseRelease `json:"released"`
}

// pauseRelease releases the pauses of matching DAGs that were made at or before UpTo.
type pauseRelease struct {
	DAGGlob string    `json:"dags"`
	UpTo    time.Time `json:"up_to"`
}

// NewPauseReleases returns the releases in records. readClock returns a time that is not before any existing pause.
func NewPauseReleases(records store.Store, readClock func(context.Context) time.Time) *PauseReleases {
	return &PauseReleases{table: store.NewOpaqueTable[releaseRecord](records, store.ReleaseTable, releaseRecordFormat), readClock: readClock}
}

// Release releases the existing pauses of the DAGs that match any of globs.
func (p *PauseReleases) Release(ctx context.Context, globs ...string) error {
	if len(globs) == 0 {
		return nil
	}
	stored, err := p.table.Get(ctx, releaseRecordName)
	if err != nil {
		return fmt.Errorf("read pause releases: %w", err)
	}
	releases := stored.Value.Releases
	now := p.readClock(ctx)
	for _, glob := range globs {
		isSuperseded := func(release pauseRelease) bool {
			return release.DAGGlob == glob || !resource.IsGlob(release.DAGGlob) && resource.MatchGlob(glob, release.DAGGlob)
		}
		releases = append(slices.DeleteFunc(releases, isSuperseded), pauseRelease{DAGGlob: glob, UpTo: now})
	}
	if _, err := p.table.Swap(ctx, stored, releaseRecord{Releases: releases}); err != nil {
		return fmt.Errorf("write pause releases: %w", err)
	}
	return nil
}

// LoadMatcher returns a function that reports whether the pause of dagID at pausedAt was released.
func (p *PauseReleases) LoadMatcher(ctx context.Context) (func(dagID string, pausedAt time.Time) bool, error) {
	stored, err := p.table.Get(ctx, releaseRecordName)
	if err != nil {
		return nil, fmt.Errorf("read pause releases: %w", err)
	}
	return func(dagID string, pausedAt time.Time) bool {
		return slices.ContainsFunc(stored.Value.Releases, func(release pauseRelease) bool {
			return !pausedAt.After(release.UpTo) && resource.MatchGlob(release.DAGGlob, dagID)
		})
	}, nil
}
