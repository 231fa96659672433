package watch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// minQueryInterval limits the request rate on a busy cluster, where every blocking query returns immediately.
	minQueryInterval = 250 * time.Millisecond
	queryRetryDelay  = 2 * time.Second
)

// NomadWatcher detects changes with blocking queries. Nomad's event stream is
// unsuitable: a token without permission receives neither events nor an error.
type NomadWatcher struct {
	Client *nomad.Client
	State  *desired.State
	Log    *zap.Logger
	// HoldKinds are the kinds whose holds Nomad stores.
	HoldKinds []resource.Kind
}

// versionsByKey maps each queue key to a string that changes when the key must be reconciled.
type versionsByKey map[resource.ID]string

// blockingQuery waits until Nomad's index exceeds waitIndex.
type blockingQuery func(waitIndex uint64) (versions versionsByKey, lastIndex uint64, err error)

// WatchJobs queues a declared job when it is written, or when its summary changes, for example because an allocation failed.
func (w NomadWatcher) WatchJobs(ctx context.Context, enqueue func(resource.ID)) {
	type jobKey struct{ namespace, id string }
	queueKeys := map[jobKey]resource.ID{}
	queryNamespace := ""
	for _, job := range w.State.Jobs {
		namespace := cmp.Or(job.Namespace, w.Client.Namespace())
		queueKeys[jobKey{namespace, job.ID}] = resource.KindJob.ID(job.Name)
		queryNamespace = cmp.Or(queryNamespace, namespace)
		if queryNamespace != namespace {
			queryNamespace = nomad.AllNamespaces
		}
	}
	w.runQueryLoop(ctx, enqueue, func(waitIndex uint64) (versionsByKey, uint64, error) {
		stubs, lastIndex, err := w.Client.WaitForJobChanges(ctx, cmp.Or(queryNamespace, w.Client.Namespace()), waitIndex)
		versions := versionsByKey{}
		for _, stub := range stubs {
			if key, isDeclared := queueKeys[jobKey{stub.Namespace, stub.ID}]; isDeclared && stub.JobSummary != nil {
				versions[key] = fmt.Sprint(stub.ModifyIndex, stub.JobModifyIndex, stub.JobSummary.ModifyIndex)
			}
		}
		return versions, lastIndex, err
	})
}

// WatchHolds queues HoldKinds when a hold is created, changed or released.
func (w NomadWatcher) WatchHolds(ctx context.Context, enqueue func(resource.ID)) {
	w.runQueryLoop(ctx, enqueue, func(waitIndex uint64) (versionsByKey, uint64, error) {
		variables, lastIndex, err := w.Client.WaitForVariableChanges(ctx, w.Client.Namespace(), store.NomadPrefix(store.HoldTable), waitIndex)
		var modifyIndexes []uint64
		for _, variable := range variables {
			modifyIndexes = append(modifyIndexes, variable.ModifyIndex)
		}
		versions := versionsByKey{}
		for _, kind := range w.HoldKinds {
			versions[kind.ID("")] = fmt.Sprint(modifyIndexes)
		}
		return versions, lastIndex, err
	})
}

// runQueryLoop queues the keys whose versions change. The first response queues
// every key, because a pass may have read the objects just before a change.
func (w NomadWatcher) runQueryLoop(ctx context.Context, enqueue func(resource.ID), query blockingQuery) {
	var (
		previousVersions versionsByKey
		waitIndex        uint64
		delay            time.Duration
		isFailing        bool
	)
	for backoff.Sleep(ctx, delay) {
		versions, lastIndex, err := query(waitIndex)
		// lastIndex is zero after an error, so the next query also returns on a server that was restored from a backup.
		waitIndex = lastIndex
		if err != nil {
			if !isFailing && ctx.Err() == nil {
				w.Log.Warn("Nomad blocking query failed; drift is detected only by the periodic re-read", zap.Error(err))
			}
			isFailing = true
			delay = queryRetryDelay
			continue
		}
		for key, version := range versions {
			if previousVersions[key] != version {
				enqueue(key)
			}
			delete(previousVersions, key)
		}
		for deletedKey := range previousVersions {
			enqueue(deletedKey)
		}
		previousVersions = versions
		isFailing = false
		delay = minQueryInterval
	}
}
