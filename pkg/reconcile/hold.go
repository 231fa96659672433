package reconcile

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const maxListedDAGCount = 5

// HoldStore gives access to the holds stored on one server.
type HoldStore interface {
	// ListHolds includes expired holds.
	ListHolds(context.Context) ([]Hold, error)
	// ApplyPending performs the writes that pending holds require. The caller holds the apply lock. A dry run never calls it.
	ApplyPending(context.Context, *desired.State) error
	// RefreezeDAGs pauses again those of the just unpaused DAGs that a freeze matches by now, and returns the freeze of each.
	RefreezeDAGs(ctx context.Context, dagIDs []string) (map[string]Hold, error)
}

// Hold suspends all writes to the objects that its ID matches.
type Hold struct {
	ID     resource.ID `json:"id"`
	Until  time.Time   `json:"until"`
	Reason string      `json:"reason,omitempty"`
	By     string      `json:"by,omitempty"`
	Pause  bool        `json:"pause,omitempty"`
	// Drain postpones the pause of each DAG until it has no active run. DrainingDAGs are those that are not paused yet.
	Drain        bool     `json:"drain,omitempty"`
	DrainingDAGs []string `json:"draining,omitempty"`
	// Slots, if set, is the size of the matching pools until the hold ends.
	Slots *int `json:"slots,omitempty"`
	// Pending is true if the hold requires a write: to store its expiry, to pause or resume its DAGs, or to resize its pools.
	Pending bool `json:"pending,omitempty"`
	// Warning describes an invalid hold. One that cannot be parsed is active until it is corrected.
	Warning string `json:"problem,omitempty"`
}

func (h Hold) String() string {
	if h.Warning != "" {
		return "held: " + h.Warning
	}
	text := "held"
	if h.Slots != nil {
		text += " at " + textutil.FormatCount(*h.Slots, "slot")
	}
	text += " until " + FormatTime(h.Until)
	if h.By != "" {
		text += " by " + h.By
	}
	if h.Reason != "" {
		text += ": " + h.Reason
	}
	return text
}

// Describe is String with the progress of a drain, for lists of holds.
func (h Hold) Describe() string {
	switch {
	case len(h.DrainingDAGs) > 0:
		return h.String() + " (draining " + textutil.JoinFirst(h.DrainingDAGs, maxListedDAGCount) + ")"
	case h.Drain && !h.Pending:
		return h.String() + " (drained)"
	}
	return h.String()
}

// FormatTime formats t as UTC text for messages.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// holdIndex contains the active holds. Only globs and tags are matched against every object.
type holdIndex struct {
	byID  map[resource.ID][]Hold
	globs []Hold
}

func newHoldIndex(holds []Hold, now time.Time) holdIndex {
	index := holdIndex{byID: map[resource.ID][]Hold{}}
	for _, hold := range holds {
		switch {
		case !hold.Until.After(now):
		case resource.IsGlob(hold.ID.String()), hold.ID.SelectsByTag():
			index.globs = append(index.globs, hold)
		default:
			index.byID[hold.ID] = append(index.byID[hold.ID], hold)
		}
	}
	return index
}

// findLongest returns the matching hold that expires last.
func (x holdIndex) findLongest(object *ObjectState) (longest Hold, found bool) {
	for _, hold := range slices.Concat(x.byID[object.ID], x.byID[object.Alias], x.globs) {
		if hold.matchesObject(object) && hold.Until.After(longest.Until) {
			longest, found = hold, true
		}
	}
	return longest, found
}

// matchesObject compares an alias only with an ID of the same form. Otherwise job/d* would match every job in the namespace default.
func (h Hold) matchesObject(object *ObjectState) bool {
	hasAliasForm := object.Alias.Name != "" && strings.Contains(h.ID.Name, "/") == strings.Contains(object.Alias.Name, "/")
	return h.ID.MatchesTagged(object.ID, object.Tags) || hasAliasForm && h.ID.Matches(object.Alias)
}
