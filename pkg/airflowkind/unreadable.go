package airflowkind

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// unreadableValue is the live value, in a plan, of each field of an object that Airflow cannot return.
const unreadableValue = "(unreadable)"

// readAroundFailure reads the collection after a read failed with readErr, which is ErrServer. It returns
// readErr unless the server confirms that single rows are the cause, so that an outage never causes an overwrite.
func (c Collection[T]) readAroundFailure(ctx context.Context, result *ReadResult[T], names []string, readErr error) error {
	list, err := c.ListReadable(ctx)
	if err != nil || result.Snapshot.Complete && len(list.UnreadablePositions) == 0 {
		return readErr
	}
	result.Snapshot.Complete = false
	c.addLiveObjects(result, list.Objects)
	unlistedNames := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, isListed := result.LiveByName[name]
		return isListed || c.CheckName(result.Version, name) != nil
	})
	fetched, errorsByName := c.Client.GetEach(ctx, unlistedNames, c.Get)
	maps.Copy(result.LiveByName, fetched)
	for _, err := range errorsByName {
		if !errors.Is(err, airflow.ErrServer) {
			return err
		}
	}
	unidentifiedCount := len(list.UnreadablePositions) - len(errorsByName)
	if unidentifiedCount < 0 {
		return readErr
	}
	result.UnreadableErrors = errorsByName
	if unidentifiedCount > 0 {
		message := fmt.Sprintf("list %ss: Airflow cannot return the %s listed %s (HTTP 500), so nothing is pruned; declare the %[1]s to replace it, or delete it in Airflow",
			c.Kind, c.Kind, strings.Join(slices.Compact(list.UnreadablePositions), " and "))
		if list.KnownCauses != "" {
			message += "; a known cause is " + list.KnownCauses
		}
		result.Snapshot.UnreachableErrors = []string{message}
	}
	return nil
}

// MarkUnreadable completes the state of an existing object whose values Airflow cannot return because of cause.
// A declared object differs in every field, so an update repairs it. A kept one fails until it is forced.
func MarkUnreadable(object *reconcile.ObjectState, cause error) {
	object.LiveValue = nil
	object.LiveIsLastApplied = false
	object.ListLiveSpecs = nil
	if object.Desired == nil {
		object.Err = cause
		return
	}
	for i, field := range object.Fields {
		object.Fields[i] = reconcile.Field{Name: field.Name, Desired: field.Desired, Live: reconcile.PlainValue(unreadableValue)}
	}
	if object.Desired.Keep {
		reason := fmt.Sprintf("%v; `drift: keep` leaves it, and --force %s overwrites it", cause, textutil.QuoteShellArgument(object.ID.String()))
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: reason}
		return
	}
	object.Warnings = append(object.Warnings, fmt.Sprintf("%v; the update replaces whatever is stored", cause))
}
