package gitsource

import (
	"context"
	"maps"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/damper-ctl/damper/pkg/desired"
)

// maxHistoryLength is the number of commits whose parents a snapshot keeps.
const maxHistoryLength = 1000

// commitTable is a commitGraph in memory.
type commitTable map[plumbing.Hash]commitNode

func (t commitTable) findCommit(hash plumbing.Hash) (commitNode, bool) {
	node, found := t[hash]
	return node, found
}

// collectAncestors returns at most maxHistoryLength commits, nearest first.
func collectAncestors(source objectReader, start plumbing.Hash, knownCommits commitTable) commitTable {
	commits := commitTable{}
	for queue := []plumbing.Hash{start}; len(queue) > 0 && len(commits) < maxHistoryLength; queue = queue[1:] {
		hash := queue[0]
		if _, isVisited := commits[hash]; isVisited {
			continue
		}
		node, found := knownCommits[hash]
		if !found {
			node, found = readCommitNode(source, hash)
		}
		if found {
			commits[hash] = node
			queue = append(queue, node.parents...)
		}
	}
	return commits
}

// remoteHistory implements desired.CommitHistory for a fetched commit.
type remoteHistory struct {
	remote    *Remote
	commit    plumbing.Hash
	ancestors commitTable

	mu        sync.Mutex // guards lastOther and lastOrder, which prevent each pass of a service from repeating a fetch
	lastOther string
	lastOrder desired.CommitOrder
}

// CompareWith fetches the ancestry of other if other is not an ancestor: another writer may have applied a later
// commit.
func (h *remoteHistory) CompareWith(other string) desired.CommitOrder {
	order := compareCommits(h.ancestors, h.commit, other)
	if order != desired.CommitOrderUnknown || !plumbing.IsHash(other) {
		return order
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if other != h.lastOther {
		commits := h.fetchAncestors(plumbing.NewHash(other))
		maps.Copy(commits, h.ancestors)
		h.lastOther = other
		h.lastOrder = compareCommits(commits, h.commit, other)
	}
	return h.lastOrder
}

// fetchAncestors ignores errors: the order of commits that are missing is unknown, and the caller then uses their times.
func (h *remoteHistory) fetchAncestors(other plumbing.Hash) commitTable {
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	connection, err := h.remote.connect(ctx)
	if err != nil {
		return commitTable{}
	}
	defer connection.close()
	if _, err := connection.listRefs(ctx); err != nil {
		return commitTable{}
	}
	objects, _ := connection.fetchObjects(ctx, fetchRequest{target: other, base: h.commit, depth: fetchDepth})
	return collectAncestors(objects, other, h.ancestors)
}
