package desired

import "time"

// Revision is the git commit from which a configuration was loaded. It is zero outside a repository.
type Revision struct {
	Commit      string // the full hash
	CommittedAt time.Time
	// Dirty is true if a loaded file differs from the commit, or is not in it.
	Dirty bool
	// History is nil if Commit is empty.
	History CommitHistory
}

// CommitHistory gives access to the commit graph of a Revision's repository. It may do I/O, and is safe for concurrent use.
type CommitHistory interface {
	// CompareWith returns the position of the Revision's commit relative to other.
	CompareWith(other string) CommitOrder
}

// CommitOrder is the position of one commit relative to another.
type CommitOrder string

// The values of CommitOrder.
const (
	// CommitOrderUnknown means that the clone lacks the other commit, or the history between the two.
	CommitOrderUnknown CommitOrder = ""
	CommitSame         CommitOrder = "same"
	CommitOlder        CommitOrder = "older" // an ancestor of the other commit
	CommitNewer        CommitOrder = "newer" // a descendant of the other commit
	CommitDiverged     CommitOrder = "diverged"
)
