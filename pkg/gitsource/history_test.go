package gitsource

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/damper-ctl/damper/pkg/desired"
)

type fakeGraph struct {
	nodes     map[plumbing.Hash]commitNode
	readCount int
}

func (g *fakeGraph) findCommit(hash plumbing.Hash) (commitNode, bool) {
	g.readCount++
	node, found := g.nodes[hash]
	return node, found
}

func newHash(index int) (hash plumbing.Hash) {
	binary.BigEndian.PutUint32(hash[:], uint32(index))
	return hash
}

func (g *fakeGraph) isAncestor(ancestor, descendant plumbing.Hash) bool {
	for _, parent := range g.nodes[descendant].parents {
		if parent == ancestor || g.isAncestor(ancestor, parent) {
			return true
		}
	}
	return false
}

func TestCompareCommitsAgreesWithExhaustiveSearch(t *testing.T) {
	const commitCount = 12
	random := rand.New(rand.NewPCG(1, 2))
	for iteration := range 5000 {
		graph := &fakeGraph{nodes: map[plumbing.Hash]commitNode{}}
		for i := range commitCount {
			node := commitNode{committedAt: random.Int64N(5)} // unrelated to the ancestry
			for range min(i, random.IntN(3)) {
				node.parents = append(node.parents, newHash(random.IntN(i)))
			}
			graph.nodes[newHash(i)] = node
		}
		ownHash := newHash(random.IntN(commitCount))
		otherHash := newHash(random.IntN(commitCount))
		expected := desired.CommitDiverged
		switch {
		case ownHash == otherHash:
			expected = desired.CommitSame
		case graph.isAncestor(ownHash, otherHash):
			expected = desired.CommitOlder
		case graph.isAncestor(otherHash, ownHash):
			expected = desired.CommitNewer
		}
		if actual := compareCommits(graph, ownHash, otherHash.String()); actual != expected {
			t.Fatalf("iteration %d: order = %q, expected %q", iteration, actual, expected)
		}
		for range 3 {
			delete(graph.nodes, newHash(random.IntN(commitCount)))
		}
		if actual := compareCommits(graph, ownHash, otherHash.String()); actual != expected && actual != desired.CommitOrderUnknown {
			t.Fatalf("iteration %d: order with missing commits = %q, expected %q or unknown", iteration, actual, expected)
		}
	}
}

func TestCompareCommitsDoesNotReadCommonHistory(t *testing.T) {
	const length = 100_000
	graph := &fakeGraph{nodes: map[plumbing.Hash]commitNode{newHash(0): {}}}
	for i := 1; i <= length; i++ {
		graph.nodes[newHash(i)] = commitNode{parents: []plumbing.Hash{newHash(i - 1)}, committedAt: int64(i)}
	}
	sibling := newHash(length + 1)
	graph.nodes[sibling] = commitNode{parents: []plumbing.Hash{newHash(length - 5)}, committedAt: length}
	for otherHash, expected := range map[plumbing.Hash]desired.CommitOrder{
		newHash(length):     desired.CommitOlder,
		newHash(length - 9): desired.CommitNewer,
		sibling:             desired.CommitDiverged,
		newHash(length + 2): desired.CommitOrderUnknown,
	} {
		graph.readCount = 0
		if actual := compareCommits(graph, newHash(length-1), otherHash.String()); actual != expected || graph.readCount > 20 {
			t.Errorf("order = %q after %d reads, expected %q after at most 20", actual, graph.readCount, expected)
		}
	}
}
