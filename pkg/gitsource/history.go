package gitsource

import (
	"container/heap"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/damper-ctl/damper/pkg/desired"
)

// commitNode is a vertex of the commit graph.
type commitNode struct {
	parents     []plumbing.Hash
	committedAt int64 // Unix time
}

func readCommitNode(objects objectReader, hash plumbing.Hash) (node commitNode, found bool) {
	commit, err := readCommit(objects, hash)
	return commitNode{parents: commit.ParentHashes, committedAt: commit.Committer.When.Unix()}, err == nil
}

// commitGraph may lack commits, as a shallow clone does.
type commitGraph interface {
	findCommit(plumbing.Hash) (node commitNode, found bool)
}

func (o localObjects) findCommit(hash plumbing.Hash) (commitNode, bool) {
	return readCommitNode(o, hash)
}

// localHistory implements desired.CommitHistory for a repository on the host.
type localHistory struct {
	repository localRepository
	commit     plumbing.Hash

	mu        sync.Mutex // guards lastOther and lastOrder, which cache the comparison that each pass of a service repeats
	lastOther string
	lastOrder desired.CommitOrder
}

func (h *localHistory) CompareWith(otherHash string) desired.CommitOrder {
	h.mu.Lock()
	defer h.mu.Unlock()
	if otherHash != h.lastOther || h.lastOrder == desired.CommitOrderUnknown { // a later `git fetch` can add the missing commits
		objects := h.repository.openObjects()
		defer objects.close()
		h.lastOther = otherHash
		h.lastOrder = compareCommits(objects, h.commit, otherHash)
	}
	return h.lastOrder
}

// reachability is the set of the two compared commits from which a commit is reachable.
type reachability uint8

const (
	fromOwn reachability = 1 << iota
	fromOther
	fromBoth = fromOwn | fromOther
)

// compareCommits visits the ancestors of both commits, newest first, and stops when only common
// ancestors remain. Its cost depends on the distance between the two, not on the length of the
// history. Commit times only order the visits, so a wrong clock cannot change an ancestry result.
func compareCommits(graph commitGraph, ownHash plumbing.Hash, otherText string) desired.CommitOrder {
	if !plumbing.IsHash(otherText) {
		return desired.CommitOrderUnknown
	}
	otherHash := plumbing.NewHash(otherText)
	if ownHash == otherHash {
		return desired.CommitSame
	}
	if _, found := graph.findCommit(otherHash); !found {
		// Only a parent at a shallow boundary could match, which does not justify a traversal of the whole history.
		return compareWithParents(graph, ownHash, otherHash)
	}
	walk := ancestryWalk{graph: graph, visits: map[plumbing.Hash]*commitVisit{}}
	walk.markReachable(ownHash, fromOwn)
	walk.markReachable(otherHash, fromOther)
	for walk.queuedExclusiveCount > 0 {
		walk.visitNewest()
		switch {
		case walk.visits[otherHash].reachability == fromBoth:
			return desired.CommitNewer
		case walk.visits[ownHash].reachability == fromBoth:
			return desired.CommitOlder
		}
	}
	for _, visit := range walk.visits {
		if !visit.found && visit.reachability != fromBoth {
			return desired.CommitOrderUnknown // either commit can be an ancestor of the missing commit
		}
	}
	return desired.CommitDiverged
}

// compareWithParents gives a clone of depth 1 the order of consecutive commits.
func compareWithParents(graph commitGraph, ownHash, otherHash plumbing.Hash) desired.CommitOrder {
	if node, _ := graph.findCommit(ownHash); slices.Contains(node.parents, otherHash) {
		return desired.CommitNewer
	}
	return desired.CommitOrderUnknown
}

type ancestryWalk struct {
	graph  commitGraph
	visits map[plumbing.Hash]*commitVisit
	queue  visitQueue
	// queuedExclusiveCount is the number of queued commits that are not known to be common ancestors.
	queuedExclusiveCount int
}

type commitVisit struct {
	node         commitNode
	found        bool
	reachability reachability
	isQueued     bool
}

func (w *ancestryWalk) markReachable(hash plumbing.Hash, from reachability) {
	visit := w.visits[hash]
	if visit == nil {
		visit = &commitVisit{}
		visit.node, visit.found = w.graph.findCommit(hash)
		w.visits[hash] = visit
	}
	if visit.reachability&from == from {
		return
	}
	visit.reachability |= from
	switch {
	case visit.isQueued: // the commit was exclusive, and is now common
		w.queuedExclusiveCount--
	case visit.found:
		visit.isQueued = true
		heap.Push(&w.queue, visit)
		if visit.reachability != fromBoth {
			w.queuedExclusiveCount++
		}
	}
}

func (w *ancestryWalk) visitNewest() {
	visit := heap.Pop(&w.queue).(*commitVisit)
	visit.isQueued = false
	if visit.reachability != fromBoth {
		w.queuedExclusiveCount--
	}
	for _, parent := range visit.node.parents {
		w.markReachable(parent, visit.reachability)
	}
}

// visitQueue implements heap.Interface. The newest commit is first.
type visitQueue []*commitVisit

func (q *visitQueue) Len() int           { return len(*q) }
func (q *visitQueue) Less(i, j int) bool { return (*q)[i].node.committedAt > (*q)[j].node.committedAt }
func (q *visitQueue) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *visitQueue) Push(visit any)     { *q = append(*q, visit.(*commitVisit)) }

func (q *visitQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
