package service

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
)

// watchSecretStores returns a channel that is closed when a secret of state has rotated in its store.
// Every replica watches, so that a standby's token and secrets are valid when it becomes the leader.
func (s *Service) watchSecretStores(ctx context.Context, state *desired.State) (rotated <-chan struct{}, stop func()) {
	if state.SecretStores == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	rotation := make(chan struct{})
	logError := func(err error) {
		s.Log.Warn("secret store request failed; the last values stay in use", zap.Error(err))
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if state.SecretStores.WaitForRotation(ctx, s.Interval, logError) {
			close(rotation)
		}
	})
	return rotation, func() {
		cancel()
		watcher.Wait()
	}
}
