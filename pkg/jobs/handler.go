// Package jobs reconciles Nomad jobs and their allocations.
//
// A job's ownership marker is stored in a separate record, a Nomad variable,
// because any change to a job's Meta restarts its allocations. The record also
// outlives the job, so a batch job runs once and a failed version is submitted once.
//
// The lifecycle of a job that has a spec is the state machine in phase.go.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// Handler reads and writes jobs. Write and WriteRecords act on the result of the latest Read.
type Handler struct {
	client *nomad.Client

	mu                sync.Mutex
	tablesByNamespace map[string]store.Table[record]
	// lastRead also lets Read skip the requests for a job that has not changed.
	lastRead map[resource.ID]*job
}

var (
	_ reconcile.Reader       = (*Handler)(nil)
	_ reconcile.Writer       = (*Handler)(nil)
	_ reconcile.RecordWriter = (*Handler)(nil)
)

// New returns a Handler that uses client.
func New(client *nomad.Client) *Handler {
	return &Handler{
		client:            client,
		tablesByNamespace: map[string]store.Table[record]{},
		lastRead:          map[resource.ID]*job{},
	}
}

// IsManaged reports whether a controller of any owner manages the job. `damper run` must not modify such a job.
func (h *Handler) IsManaged(ctx context.Context, namespace, id string) (bool, error) {
	storedRecord, err := h.getRecordTable(namespace).Get(ctx, id)
	return storedRecord.Exists(), err
}

func (h *Handler) resolveJobKey(declaredJob *desired.Job) jobKey {
	return jobKey{namespace: cmp.Or(declaredJob.Namespace, h.client.Namespace()), id: declaredJob.ID}
}

// buildResourceID returns the ID that the configuration would use for an undeclared job.
func (h *Handler) buildResourceID(state *desired.State, key jobKey) resource.ID {
	if key.namespace == h.client.Namespace() && !strings.Contains(key.id, "/") && state.Jobs[key.id] == nil {
		return resource.KindJob.ID(key.id)
	}
	return resource.KindJob.ID(key.namespace + "/" + key.id)
}

func (h *Handler) getRecordTable(namespace string) store.Table[record] {
	h.mu.Lock()
	defer h.mu.Unlock()
	table, ok := h.tablesByNamespace[namespace]
	if !ok {
		table = store.NewTable[record](store.NewNomad(h.client, namespace), store.JobTable, recordFormat)
		h.tablesByNamespace[namespace] = table
	}
	return table
}

func (h *Handler) getLastRead(id resource.ID) *job {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lastRead[id]
}

// runConcurrently calls run for each index below count, at most nomad.MaxConcurrency at a time.
func runConcurrently(count int, run func(i int)) {
	var group errgroup.Group
	group.SetLimit(nomad.MaxConcurrency)
	for i := range count {
		group.Go(func() error {
			run(i)
			return nil
		})
	}
	_ = group.Wait() // no goroutine returns an error
}

// flattenError formats a Nomad error response as one line. Call it after
// redaction, which matches a multi-line secret only with its line breaks intact.
func flattenError(err error) error {
	if _, ok := errors.AsType[*nomad.ResponseError](err); ok {
		return errors.New(nomad.FormatSingleLine(err.Error()))
	}
	return err
}
