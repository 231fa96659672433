package airflow

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	maxBulkObjects = 250       // lets a slow database or secrets backend respond within the timeout
	maxBulkBytes   = 512 << 10 // proxies commonly limit request bodies to 1 MiB
)

// writeInBulk sends the writes that have a bulkEntity through Airflow 3's bulk API, and sets isDone on
// those that succeeded. The caller sends the rest individually, so that each has its own error and
// one invalid object does not fail its whole batch.
func (s *server) writeInBulk(ctx context.Context, action writeAction, collection string, writes []*objectWrite) {
	writes = slices.DeleteFunc(slices.Clone(writes), func(write *objectWrite) bool { return write.bulkEntity == nil })
	if !s.version.HasBulkAPI || len(writes) < 2 {
		return
	}
	budget := transport.NewFailureBudget(1, isFatalError)
	var group errgroup.Group
	group.SetLimit(serverConcurrency)
	for _, batch := range splitIntoBatches(writes) {
		group.Go(func() error {
			if err := budget.Check(); err != nil {
				return err
			}
			succeededNames, err := s.sendBulkRequest(ctx, action, collection, batch)
			budget.Record(err)
			for _, write := range batch {
				write.isDone = slices.Contains(succeededNames, write.name)
				write.isOutcomeUnknown = isAmbiguousError(err) || errors.Is(err, ErrNotAirflow)
			}
			return nil
		})
	}
	_ = group.Wait() // each write that is not done gets its error from the individual request
}

// splitIntoBatches splits writes, in order, by maxBulkObjects and maxBulkBytes.
func splitIntoBatches(writes []*objectWrite) [][]*objectWrite {
	var batches [][]*objectWrite
	for len(writes) > 0 {
		count := 0
		for byteCount := 0; count < min(len(writes), maxBulkObjects) && byteCount < maxBulkBytes; count++ {
			byteCount += len(writes[count].bulkEntity)
		}
		batches = append(batches, writes[:count])
		writes = writes[count:]
	}
	return batches
}

// sendBulkRequest returns the names of the objects that were written.
func (s *server) sendBulkRequest(ctx context.Context, action writeAction, collection string, batch []*objectWrite) ([]string, error) {
	type bulkAction struct {
		Action    writeAction       `json:"action"`
		Entities  []json.RawMessage `json:"entities"`
		IfExists  string            `json:"action_on_existence,omitempty"`
		IfMissing string            `json:"action_on_non_existence,omitempty"`
	}
	request := bulkAction{Action: action}
	for _, write := range batch {
		request.Entities = append(request.Entities, write.bulkEntity)
	}
	if action == actionCreate {
		request.IfExists = "skip"
		ctx = withIdempotent(ctx, false)
	} else {
		request.IfMissing = "skip"
	}
	var results map[writeAction]struct {
		Success []string          `json:"success"`
		Errors  []json.RawMessage `json:"errors"`
	}
	body := marshalBody(map[string][]bulkAction{"actions": {request}})
	bulkResponse := s.rest.sendRequest(ctx, http.MethodPatch, "/"+collection, nil, body).omitDetail()
	if err := bulkResponse.decodeJSON(&results); err != nil {
		return nil, err
	}
	// The status is 200 even if the action failed, and an error does not identify its objects.
	result := results[action]
	if result.Success == nil || result.Errors == nil || len(result.Errors) > 0 {
		return nil, bulkResponse.newUnconfirmedError("the response has no error-free result for action " + string(action))
	}
	return result.Success, nil
}
