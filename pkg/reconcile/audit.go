package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// AuditLog attributes changes on the server to accounts.
type AuditLog interface {
	// ListEdits returns the last edit of each object for which the log has one. It is called only for
	// objects that differ. An error means that manual pauses of DAGs may be missing from the result.
	ListEdits(ctx context.Context, state *desired.State, changes []Change) (map[resource.ID]Edit, error)
}

// ErrAuditLogUnavailable wraps a permanent failure of an AuditLog, whose result may then be partial.
// During any other failure, no DAG that may have a manual pause is unpaused.
var ErrAuditLogUnavailable = errors.New("audit log unavailable, so an earlier manual pause of a DAG that damper has not applied yet cannot be detected")

// Edit is the last write to an object by an account other than damper's.
type Edit struct {
	By string    `json:"by"`
	At time.Time `json:"at"`
	// Pause is true if the edit paused a DAG that has not been released since.
	Pause     bool `json:"pause,omitempty"`
	Scheduler bool `json:"scheduler,omitempty"`
	IsDelete  bool `json:"-"`
}

// describeActivePause returns the reason to leave the DAG paused, or "" if the edit is no pause or has expired.
func (e Edit) describeActivePause(now time.Time, manualPause desired.PauseDuration) string {
	const untilRelease = "`damper release`"
	describe := func(account, end string) string {
		if account == "" {
			return fmt.Sprintf("paused by an operator, first seen at %s; stays paused until %s", FormatTime(e.At), end)
		}
		return fmt.Sprintf("paused by %s at %s; stays paused until %s", account, FormatTime(e.At), end)
	}
	expiry := e.At.Add(time.Duration(manualPause))
	switch {
	case !e.Pause:
		return ""
	case e.Scheduler:
		return describe("the scheduler", untilRelease)
	case manualPause == desired.Forever:
		return describe(e.By, untilRelease)
	case manualPause > 0 && now.Before(expiry):
		return describe(e.By, FormatTime(expiry))
	}
	return ""
}
