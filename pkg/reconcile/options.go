package reconcile

import (
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
)

// Options is the input of a pass other than the desired and the observed state.
type Options struct {
	Only resource.Selector
	// Changed, if not nil, limits a dry run to the objects whose declarations differ from those of another commit.
	Changed        Scope
	Retry          resource.Selector // empty retries nothing
	Force          resource.Selector // lifts the data-loss guard; empty selects nothing
	TakeOver       bool
	AllowDeletes   int
	FingerprintKey FingerprintKey
	// CheckAllHealth adds the health checks that need a request for each object.
	CheckAllHealth bool

	// Resend contains the objects whose hidden values must be sent again.
	Resend Scope
	// AllowOlder admits a commit that is older than the last applied one.
	AllowOlder bool
	// RotationKey is the HMAC key by which a service recognises its own secrets. It is FingerprintKey if that is set.
	RotationKey FingerprintKey

	IsService bool
	// SecretHashes has Execution.SecretHash of each object as of the service's earlier passes, also across reloads.
	SecretHashes map[resource.ID]string
	// ConfigUnstable is true if the configuration was loaded within PruneDelay, or has changed since.
	ConfigUnstable bool
	// ConfigEdited is true if the configuration is not the one with which the service started.
	ConfigEdited bool

	// Previous is the merged report of the earlier passes over the same configuration. It is nil in the first.
	Previous *Report
	// WindowTransition is true if a window has opened or closed since the last full pass.
	WindowTransition bool
	// NextRevertAt has, for each contested object, the earliest time of the next revert.
	NextRevertAt map[resource.ID]time.Time
	// SkipPendingHolds leaves pending holds as they are. It is set in the pass that follows their writes.
	SkipPendingHolds bool
	// Baseline is set in a service's first pass after a reload. It is the merged report of the
	// previous configuration, whose declarations still hold for the objects outside the scope.
	Baseline *Report

	// skipped has the objects that a concurrent pass writes.
	skipped Scope
}

// PruneDelay is how long a service's configuration must be unchanged before any delete or destructive write.
const PruneDelay = 30 * time.Second
