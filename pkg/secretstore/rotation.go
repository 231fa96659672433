package secretstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// minRenewalDelay limits the renewals of a token that is about to reach its maximum TTL.
const minRenewalDelay = 500 * time.Millisecond

// WaitForRotation implements desired.RotationWatcher. It must be called after the load has ended, by one goroutine at a time.
func (s *Session) WaitForRotation(ctx context.Context, interval time.Duration, onError func(error)) bool {
	ctx, cancel := context.WithCancel(ctx)
	var renewal sync.WaitGroup
	defer renewal.Wait()
	defer cancel()
	if slices.ContainsFunc(slices.Collect(maps.Keys(s.readByLocation)), func(source location) bool { return !source.isFile }) {
		renewal.Go(func() { s.keepTokenValid(ctx, interval, onError) })
	}
	var errorLog errorFilter
	for backoff.Sleep(ctx, interval-time.Since(s.lastReadAt)) {
		startedAt := time.Now()
		isRotated, err := s.pollStores(ctx)
		if ctx.Err() != nil {
			break
		}
		s.lastReadAt = startedAt
		if isRotated {
			return true
		}
		if errorLog.isNewError(err) {
			onError(err)
		}
	}
	return false
}

// pollStores repeats the reads of the session, and reports whether any document differs. It returns one of the errors.
func (s *Session) pollStores(ctx context.Context) (bool, error) {
	poll := s.registry.OpenSession(ctx, s.environment)
	poll.ConfigureVault(s.vaultSettings)
	var isRotated atomic.Bool
	var reads errgroup.Group
	reads.SetLimit(reference.MaxConcurrentReads)
	for _, read := range s.readByLocation {
		reads.Go(func() error {
			loadedDocument, loadErr := read.getResult()
			document, err := read.repeatIn(poll)
			// A recovery also causes a reload, which removes the load's warning.
			if !document.Equal(loadedDocument) || loadErr != nil && err == nil {
				isRotated.Store(true)
			}
			if loadErr == nil { // otherwise the load has reported the failure
				return err
			}
			return nil
		})
	}
	err := reads.Wait()
	return isRotated.Load(), err
}

// keepTokenValid renews the token after a third of each lease, so that one failed renewal does not lose it.
func (s *Session) keepTokenValid(ctx context.Context, interval time.Duration, onError func(error)) {
	connection, err := s.connectVault()
	if err != nil {
		return // the load has reported it
	}
	var errorLog errorFilter
	for delay := time.Duration(0); backoff.Sleep(ctx, delay); {
		ttl, err := connection.client.RenewToken(ctx)
		if ctx.Err() == nil && errorLog.isNewError(err) {
			onError(fmt.Errorf("renew the Vault token: %w", err))
		}
		switch {
		case ttl > 0:
			delay = max(ttl/3, minRenewalDelay)
		case err != nil && delay > 0:
			delay = min(2*delay, interval)
		default:
			delay = interval
		}
	}
}

// errorFilter selects the first error of each series of consecutive failures.
type errorFilter struct{ isFailing bool }

func (f *errorFilter) isNewError(err error) bool {
	wasFailing := f.isFailing
	f.isFailing = err != nil
	return f.isFailing && !wasFailing
}
