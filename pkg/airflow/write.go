package airflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// writeAction is an action name of Airflow's bulk API.
type writeAction string

const (
	actionCreate writeAction = "create"
	actionUpdate writeAction = "update"
	actionDelete writeAction = "delete"
)

const maxCreateAttempts = 3

// objectWrite is one action on one object.
type objectWrite struct {
	name        string
	validate    func(Version) error // may be nil
	sendRequest requestFunc
	expected    responseFields  // in the response to a create or an update
	bulkEntity  json.RawMessage // the object's entity in a bulk request; nil if it requires an individual request

	// verifyCreated is set for creates. It reads the object and reports whether it matches the object that was sent.
	verifyCreated func() (bool, error)

	index            int // the object's index in the caller's slice
	isDone           bool
	isOutcomeUnknown bool // an earlier request may have created the object
}

// writeAll applies action to objects of one collection, and returns one error for each object.
func (c *Client) writeAll[T any](ctx context.Context, action writeAction, collection string, objects []T, newWrite func(T) objectWrite) []error {
	if len(objects) == 0 {
		return nil
	}
	server, err := c.getServer(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(objects))
	}
	errs := make([]error, len(objects))
	var writes []*objectWrite
	for i, object := range objects {
		write := newWrite(object)
		write.index = i
		if write.validate != nil {
			errs[i] = write.validate(server.version)
		}
		if errs[i] == nil {
			writes = append(writes, &write)
		}
	}
	server.writeInBulk(ctx, action, collection, writes)
	writes = slices.DeleteFunc(writes, func(write *objectWrite) bool { return write.isDone })
	writeErrs := c.runConcurrently(ctx, len(writes), func(i int) error { return writes[i].sendIndividually(server, action) })
	for i, err := range writeErrs {
		errs[writes[i].index] = err
	}
	return errs
}

func (w *objectWrite) sendIndividually(server *server, action writeAction) error {
	switch action {
	case actionCreate:
		return w.createObject(server)
	case actionDelete:
		return w.sendRequest(server).confirmDelete(w.name)
	default:
		return w.sendRequest(server).confirmWrite(w.name, w.expected)
	}
}

// createObject reads the object before it repeats a request whose outcome is unknown:
// that request may have created it, and on Airflow 2 a second POST overwrites it.
func (w *objectWrite) createObject(server *server) error {
	for attempt := 1; ; attempt++ {
		if w.isOutcomeUnknown {
			matches, err := w.verifyCreated()
			switch {
			case err == nil && matches:
				return nil
			case err == nil:
				return ErrExists
			case !errors.Is(err, ErrNotFound):
				return fmt.Errorf("verify creation of %q: %w", w.name, err)
			}
		}
		err := w.sendRequest(server).confirmWrite(w.name, w.expected)
		w.isOutcomeUnknown = isAmbiguousError(err)
		if !w.isOutcomeUnknown || attempt == maxCreateAttempts {
			return err
		}
	}
}

// isAmbiguousError reports whether the server may have committed a write that returned err.
func isAmbiguousError(err error) bool {
	return errors.Is(err, ErrServer) ||
		errors.Is(err, ErrUnreachable) && !isDialError(err) && StatusCode(err) != http.StatusTooManyRequests
}

func newDeleteWrite(name string, checkName func(Version, string) error, sendRequest requestFunc) objectWrite {
	return objectWrite{
		name:        name,
		validate:    func(version Version) error { return checkName(version, name) },
		sendRequest: sendRequest,
		bulkEntity:  marshalBody(name),
	}
}
