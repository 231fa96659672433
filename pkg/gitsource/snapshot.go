package gitsource

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// snapshot is one commit in memory. It is immutable, and does not refer to the files of earlier commits.
type snapshot struct {
	target    plumbing.Hash // the object that the ref names: the commit, or an annotated tag
	commit    plumbing.Hash
	ancestors commitTable // includes commit
	root      *treeNode
	objects   memoryObjects // the commit, its trees and its blobs
}

// objectChain reads from the first of its elements that has the object.
type objectChain []objectReader

func (c objectChain) readObject(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	for _, objects := range c {
		encodedObject, err := objects.readObject(hash)
		if !errors.Is(err, plumbing.ErrObjectNotFound) {
			return encodedObject, err
		}
	}
	return nil, plumbing.ErrObjectNotFound
}

// newSnapshot copies the commit of target from source. knownCommits avoids reading the older history from source.
func newSnapshot(source objectReader, target plumbing.Hash, knownCommits commitTable) (*snapshot, error) {
	commitHash, err := peelTags(source, target)
	if err != nil {
		return nil, err
	}
	commit, err := readCommit(source, commitHash)
	if err != nil {
		return nil, err
	}
	builder := treeBuilder{source: source, objects: memoryObjects{}}
	if _, err := builder.copyObject(commitHash); err != nil {
		return nil, err
	}
	root, err := builder.buildNode(object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: commit.TreeHash})
	if err != nil {
		return nil, err
	}
	ancestors := collectAncestors(source, commitHash, knownCommits)
	return &snapshot{target: target, commit: commitHash, ancestors: ancestors, root: root, objects: builder.objects}, nil
}

func peelTags(objects objectReader, hash plumbing.Hash) (plumbing.Hash, error) {
	for {
		var tag object.Tag
		err := decodeObject(objects, hash, &tag)
		if errors.Is(err, object.ErrUnsupportedObject) || errors.Is(err, plumbing.ErrObjectNotFound) {
			return hash, nil // the caller's read of the commit reports a missing object
		}
		if err != nil {
			return hash, err
		}
		hash = tag.Target
	}
}

type treeBuilder struct {
	source  objectReader
	objects memoryObjects
	budget  sizeBudget
	// isLazy defers the read of each node to its first use. The tree is then not safe for concurrent use.
	isLazy bool
}

// copyObject counts against the budget each use of an object, so that the limits apply to the checked-out tree.
func (b *treeBuilder) copyObject(hash plumbing.Hash) (*memoryObject, error) {
	encodedObject, err := objectChain{b.objects, b.source}.readObject(hash)
	if err != nil {
		return nil, err
	}
	if err := b.budget.reserveObject(uint64(encodedObject.Size())); err != nil {
		return nil, err
	}
	objectCopy, isInMemory := encodedObject.(*memoryObject)
	if !isInMemory {
		objectCopy = &memoryObject{hash: hash, objectType: encodedObject.Type()}
		objectCopy.content, err = readContent(encodedObject)
	}
	b.objects[hash] = objectCopy
	return objectCopy, err
}

func (b *treeBuilder) buildNode(entry object.TreeEntry) (*treeNode, error) {
	node := &treeNode{name: entry.Name}
	switch entry.Mode {
	case filemode.Submodule:
		node.mode = fs.ModeDir
		node.isSubmodule = true
		return node, b.budget.reserveObject(0)
	case filemode.Symlink:
		node.mode = fs.ModeSymlink
	case filemode.Dir:
		node.mode = fs.ModeDir
	}
	if b.isLazy {
		node.load = sync.OnceValue(func() error { return b.loadNode(node, entry.Hash) })
		return node, nil
	}
	return node, b.loadNode(node, entry.Hash)
}

func (b *treeBuilder) loadNode(node *treeNode, hash plumbing.Hash) error {
	objectCopy, err := b.copyObject(hash)
	if err != nil {
		return err
	}
	if node.IsDir() {
		node.children, err = b.buildChildren(hash)
	} else {
		node.content = objectCopy.content
	}
	return err
}

func (b *treeBuilder) buildChildren(treeHash plumbing.Hash) ([]*treeNode, error) {
	entries, err := readTree(b.objects, treeHash)
	if err != nil {
		return nil, err
	}
	children := make([]*treeNode, len(entries))
	for i, entry := range entries {
		if children[i], err = b.buildNode(entry); err != nil {
			return nil, err
		}
	}
	// Git sorts a directory as if its name ended with a slash, but the load order must equal that of a checkout.
	slices.SortFunc(children, func(a, b *treeNode) int { return strings.Compare(a.name, b.name) })
	return children, nil
}
