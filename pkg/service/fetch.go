package service

import (
	"context"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// reportedFetchFailureCount is the number of consecutive failures from which OnFetchStatusChange receives the error.
const reportedFetchFailureCount = 2

// Remote is a Repository whose commits the service fetches.
type Remote interface {
	// Fetch downloads the latest commit. It may run concurrently with a load.
	Fetch(context.Context) error
	// CheckOut makes the latest fetched commit the one that Load reads.
	CheckOut()
}

// pollRemote signals fetched after each successful fetch. It has its own goroutine,
// so that an unresponsive remote does not delay the rotation of a secret file.
func (s *Service) pollRemote(ctx context.Context, fetched chan<- struct{}) {
	failureCount := 0
	for backoff.Sleep(ctx, s.FetchInterval) {
		err := s.Remote.Fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			if failureCount >= reportedFetchFailureCount {
				s.Log.Info("the git repository can be fetched again")
				s.OnFetchStatusChange(nil)
			}
			failureCount = 0
			select {
			case fetched <- struct{}{}:
			default: // a signal is already pending
			}
			continue
		}
		failureCount++
		if failureCount == reportedFetchFailureCount {
			s.Log.Error("the git repository cannot be fetched; the last valid commit stays active", zap.Error(err))
		} else {
			s.Log.Debug("fetch failed", zap.Error(err))
		}
		if failureCount >= reportedFetchFailureCount {
			s.OnFetchStatusChange(err)
		}
	}
}
