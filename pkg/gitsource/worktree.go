// Package gitsource relates a configuration to git, without running the git program. WorkTree
// detects the commit of files on the host. Remote fetches commits and provides their files.
package gitsource

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/fileset"
)

// stdinPath is the -f path of standard input.
const stdinPath = "-"

// WorkTree is the work tree, if any, that contains the -f paths. Each method
// locates it again, because git-sync switches work trees by replacing a symlink.
type WorkTree struct{ paths []string }

// NewWorkTree does no I/O.
func NewWorkTree(paths []string) WorkTree { return WorkTree{paths: paths} }

// ReadRevision returns the commit that is checked out. contents holds the loaded files, by path. The revision is zero
// outside a repository. It is also zero with an error, which describes why the repository's commit cannot be read.
func (w WorkTree) ReadRevision(contents map[string][]byte) (desired.Revision, error) {
	revision, err := w.readRevision(contents)
	if err != nil {
		return desired.Revision{}, fmt.Errorf("the configuration has no git commit, so an older one can replace a newer one: %w", err)
	}
	return revision, nil
}

func (w WorkTree) readRevision(contents map[string][]byte) (desired.Revision, error) {
	root, err := w.findRoot()
	if root == "" {
		return desired.Revision{}, err
	}
	revision, err := readWorkTreeRevision(root, contents)
	if err != nil {
		return desired.Revision{}, fmt.Errorf("read repository %s: %w", root, err)
	}
	return revision, nil
}

func readWorkTreeRevision(root string, contents map[string][]byte) (desired.Revision, error) {
	repository, err := locateRepository(filepath.Join(root, ".git"))
	if err != nil {
		return desired.Revision{}, err
	}
	if err := repository.checkFormat(); err != nil {
		return desired.Revision{}, err
	}
	head, err := repository.readHead()
	if err != nil || head.IsZero() {
		return desired.Revision{}, err
	}
	objects := repository.openObjects()
	defer objects.close()
	commit, err := readCommit(objects, head)
	if err != nil {
		return desired.Revision{}, err
	}
	isClean, err := matchFiles(objects, commit.TreeHash, root, listLoadedFiles(root, contents))
	return desired.Revision{
		Commit:      head.String(),
		CommittedAt: commit.Committer.When.UTC(),
		Dirty:       !isClean,
		History:     &localHistory{repository: repository, commit: head},
	}, err
}

// ReadHead returns the hash that ReadRevision would return, or "". It reads no object.
func (w WorkTree) ReadHead() string {
	repository, found := w.findRepository()
	if !found {
		return ""
	}
	head, _ := repository.readHead() // ReadRevision reports the error
	return head.String()
}

// Directories returns the directories in which git writes when the result of ReadHead changes.
func (w WorkTree) Directories() []string {
	repository, found := w.findRepository()
	if !found {
		return nil
	}
	return repository.listHeadDirectories()
}

func (w WorkTree) findRepository() (localRepository, bool) {
	root, _ := w.findRoot() // ReadRevision reports the errors
	if root == "" {
		return localRepository{}, false
	}
	repository, err := locateRepository(filepath.Join(root, ".git"))
	return repository, err == nil
}

// findRoot returns the top directory of the work tree, or "".
func (w WorkTree) findRoot() (string, error) {
	var root string
	for _, path := range w.paths {
		if path == stdinPath {
			continue
		}
		pathRoot := findEnclosingRoot(fileset.RealPath(path))
		if root != "" && pathRoot != "" && pathRoot != root {
			return "", fmt.Errorf("the -f paths are in two repositories, %s and %s", root, pathRoot)
		}
		root = cmp.Or(root, pathRoot)
	}
	if root != "" && slices.Contains(w.paths, stdinPath) {
		return "", errors.New("a part of it is read from stdin")
	}
	return root, nil
}

func findEnclosingRoot(path string) string {
	for {
		if _, err := os.Stat(filepath.Join(path, ".git")); err == nil {
			return path
		}
		parent := filepath.Dir(path)
		if parent == path {
			return ""
		}
		path = parent
	}
}
