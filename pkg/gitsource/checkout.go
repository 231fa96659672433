package gitsource

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/damper-ctl/damper/pkg/fileset"
)

// Checkout is the host's file system as it would be with another commit
// checked out in a work tree. It implements fileset.FileSystem, and is not safe for concurrent use.
type Checkout struct {
	Commit string

	root    string // of the work tree
	files   commitFiles
	objects localObjects
}

// OpenCheckout reads only the objects that the caller uses. The caller must call Close.
func (w WorkTree) OpenCheckout(revision string) (*Checkout, error) {
	root, err := w.findRoot()
	if root == "" {
		return nil, cmp.Or(err, errors.New("the -f paths are not in a git work tree"))
	}
	repository, err := locateRepository(filepath.Join(root, ".git"))
	if err == nil {
		err = repository.checkFormat()
	}
	if err != nil {
		return nil, fmt.Errorf("read repository %s: %w", root, err)
	}
	checkout := &Checkout{root: root, files: commitFiles{checkedOut: &atomic.Pointer[snapshot]{}}, objects: repository.openObjects()}
	if err := checkout.readRoot(repository, revision); err != nil {
		checkout.Close()
		return nil, fmt.Errorf("%w; a shallow clone may have to fetch it", err)
	}
	return checkout, nil
}

func (c *Checkout) readRoot(repository localRepository, revision string) error {
	hash, err := repository.resolveRevision(c.objects, revision)
	if err != nil {
		return err
	}
	commit, err := readCommit(c.objects, hash)
	if err != nil {
		return err
	}
	builder := &treeBuilder{source: c.objects, objects: memoryObjects{}, isLazy: true}
	root, _ := builder.buildNode(object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: commit.TreeHash}) // only load can fail
	c.Commit = hash.String()
	c.files.checkedOut.Store(&snapshot{root: root})
	return root.load()
}

// Close closes the repository's files.
func (c *Checkout) Close() { c.objects.close() }

// selectFileSystem returns the file system that has a host path, and the path there. Symlinks are resolved on the host only above the work tree.
func (c *Checkout) selectFileSystem(path string) (fileset.FileSystem, string) {
	absolutePath := fileset.Host.AbsPath(path)
	for directory := absolutePath; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if fileset.RealPath(directory) == c.root {
			relativePath, _ := filepath.Rel(directory, absolutePath) // directory is an ancestor
			return c.files, relativePath
		}
	}
	if relativePath, err := filepath.Rel(c.root, fileset.RealPath(path)); err == nil && filepath.IsLocal(relativePath) {
		return c.files, relativePath // a symlink outside the work tree points into it
	}
	return fileset.Host, path
}

// ReadFile implements fileset.FileSystem.
func (c *Checkout) ReadFile(path string) ([]byte, error) {
	files, path := c.selectFileSystem(path)
	return files.ReadFile(path)
}

// ReadDir implements fileset.FileSystem.
func (c *Checkout) ReadDir(path string) ([]fs.DirEntry, error) {
	files, path := c.selectFileSystem(path)
	return files.ReadDir(path)
}

// Stat implements fileset.FileSystem.
func (c *Checkout) Stat(path string) (fs.FileInfo, error) {
	files, path := c.selectFileSystem(path)
	return files.Stat(path)
}

// Lstat implements fileset.FileSystem.
func (c *Checkout) Lstat(path string) (fs.FileInfo, error) {
	files, path := c.selectFileSystem(path)
	return files.Lstat(path)
}

// ReadLink implements fileset.FileSystem.
func (c *Checkout) ReadLink(path string) (string, error) {
	files, path := c.selectFileSystem(path)
	return files.ReadLink(path)
}

// AbsPath implements fileset.FileSystem.
func (c *Checkout) AbsPath(path string) string { return fileset.Host.AbsPath(path) }

// RealPath implements fileset.FileSystem.
func (c *Checkout) RealPath(path string) string {
	files, path := c.selectFileSystem(path)
	return resolvePath(c.root, files.RealPath(path))
}

// DirFS implements fileset.FileSystem.
func (c *Checkout) DirFS(directory string) fs.FS {
	files, directory := c.selectFileSystem(directory)
	return files.DirFS(directory)
}
