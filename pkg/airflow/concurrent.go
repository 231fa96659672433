package airflow

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/transport"
)

// maxConsecutiveFailures is the number of consecutive fatal errors after which the remaining objects are skipped.
const maxConsecutiveFailures = 8

// listedRowsPerRequest is the number of rows that Airflow lists in the time that it needs to return one object.
const listedRowsPerRequest = 40

// runConcurrently calls operation for each index below count, and returns the errors by index.
func (c *Client) runConcurrently(ctx context.Context, count int, operation func(index int) error) []error {
	c.webSession.expectRequests(count)
	errs := make([]error, count)
	budget := transport.NewFailureBudget(maxConsecutiveFailures, func(err error) bool { return isFatalError(err) || ctx.Err() != nil })
	var group errgroup.Group
	group.SetLimit(maxConcurrency)
	for i := range count {
		group.Go(func() error {
			errs[i] = budget.Check()
			if errs[i] == nil {
				errs[i] = operation(i)
				budget.Record(errs[i])
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errs
}

// GetEach reads objects concurrently with getObject, such as Client.GetPool. It returns the
// objects and the errors by name. An object that does not exist is in neither map.
func (c *Client) GetEach[T any](ctx context.Context, names []string, getObject func(context.Context, string) (T, error)) (map[string]T, map[string]error) {
	objects := make([]T, len(names))
	errs := c.runConcurrently(ctx, len(names), func(i int) (err error) {
		objects[i], err = getObject(ctx, names[i])
		return err
	})
	objectsByName := map[string]T{}
	errsByName := map[string]error{}
	for i, err := range errs {
		if err == nil {
			objectsByName[names[i]] = objects[i]
		} else if !errors.Is(err, ErrNotFound) {
			errsByName[names[i]] = err
		}
	}
	return objectsByName, errsByName
}

// ListOrGet returns at least the existing objects in names. It lists the whole collection if listAll is true
// or that is cheaper, and otherwise reads each name. A name that the API cannot address counts as absent.
func (c *Client) ListOrGet[T any](ctx context.Context, names []string, listAll bool,
	listObjects func(context.Context) ([]T, error), getObject func(context.Context, string) (T, error),
) ([]T, error) {
	if listAll || len(names) > c.maxGetCount {
		return listObjects(ctx)
	}
	objectsByName, errsByName := c.GetEach(ctx, names, getObject)
	for _, name := range names {
		if err := errsByName[name]; err != nil && !errors.Is(err, ErrUnsupported) {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(objectsByName)), nil
}
