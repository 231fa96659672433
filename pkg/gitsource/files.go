package gitsource

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/damper-ctl/damper/pkg/fileset"
)

// maxSymlinkCount is the number of symlinks that one path may traverse, as on Linux.
const maxSymlinkCount = 40

// None of these errors is fs.ErrNotExist, which would let a pass prune the objects of the unreadable files.
var (
	errSubmodule   = errors.New("path is in a submodule, which --git does not fetch")
	errSymlinkLoop = errors.New("too many levels of symlinks")
	errIsDirectory = errors.New("is a directory")
	errLFSPointer  = errors.New("file is stored in Git LFS, which --git does not fetch")
)

// treeNode is an entry of a commit's tree. It implements fs.FileInfo.
type treeNode struct {
	name        string
	mode        fs.FileMode // only the type bits
	isSubmodule bool
	content     []byte      // the content of a file, or the target of a symlink
	children    []*treeNode // sorted by name
	// load, if set, reads content or children. It may be called repeatedly.
	load func() error
}

func (n *treeNode) Name() string       { return n.name }
func (n *treeNode) Size() int64        { return int64(len(n.content)) }
func (n *treeNode) Mode() fs.FileMode  { return n.mode }
func (n *treeNode) ModTime() time.Time { return time.Time{} }
func (n *treeNode) IsDir() bool        { return n.mode.IsDir() }
func (n *treeNode) Sys() any           { return nil }

func (n *treeNode) findChild(name string) (*treeNode, error) {
	if n.isSubmodule {
		return nil, errSubmodule
	}
	index, found := slices.BinarySearchFunc(n.children, name, func(child *treeNode, name string) int { return strings.Compare(child.name, name) })
	if !found {
		return nil, fs.ErrNotExist
	}
	child := n.children[index]
	if child.load != nil {
		return child, child.load()
	}
	return child, nil
}

// commitFiles implements fileset.FileSystem for the commit that is checked out. It never accesses the host.
type commitFiles struct{ checkedOut *atomic.Pointer[snapshot] }

// symlinkPolicy applies to the last element of a path.
type symlinkPolicy bool

const (
	followSymlink symlinkPolicy = true
	keepSymlink   symlinkPolicy = false
)

// resolvePath returns the node at name, and its path without symlinks. With an error, the path
// is resolved as far as possible, and is not a local path if it leaves the repository.
func (f commitFiles) resolvePath(name string, policy symlinkPolicy) (*treeNode, string, error) {
	ancestors := []*treeNode{f.checkedOut.Load().root}
	resolvedPath := "."
	remainingPath := filepath.ToSlash(name)
	for symlinkCount := 0; remainingPath != ""; {
		if path.IsAbs(remainingPath) {
			return nil, remainingPath, fileset.ErrOutsideRepository
		}
		var element string
		element, remainingPath, _ = strings.Cut(remainingPath, "/")
		remainingPath = strings.TrimLeft(remainingPath, "/")
		switch {
		case element == ".":
			continue
		case element == ".." && len(ancestors) == 1:
			return nil, "../" + remainingPath, fileset.ErrOutsideRepository
		case element == "..":
			ancestors = ancestors[:len(ancestors)-1]
			resolvedPath = path.Dir(resolvedPath)
			continue
		}
		child, err := ancestors[len(ancestors)-1].findChild(element)
		switch {
		case err != nil:
			return nil, path.Join(resolvedPath, element, remainingPath), err
		case child.mode != fs.ModeSymlink || remainingPath == "" && policy == keepSymlink:
			ancestors = append(ancestors, child)
			resolvedPath = path.Join(resolvedPath, element)
		case symlinkCount == maxSymlinkCount:
			return nil, path.Join(resolvedPath, element, remainingPath), errSymlinkLoop
		default:
			symlinkCount++
			remainingPath = string(child.content) + "/" + remainingPath
		}
	}
	return ancestors[len(ancestors)-1], resolvedPath, nil
}

func (f commitFiles) findNode(name string, policy symlinkPolicy) (*treeNode, error) {
	node, _, err := f.resolvePath(name, policy)
	if err != nil {
		return nil, newPathError(name, err)
	}
	return node, nil
}

func newPathError(name string, cause error) error {
	return &fs.PathError{Op: "read", Path: name, Err: cause}
}

func (f commitFiles) AbsPath(name string) string { return filepath.Clean(name) }

func (f commitFiles) RealPath(name string) string {
	_, resolvedPath, _ := f.resolvePath(name, followSymlink) // the path need not exist
	return filepath.FromSlash(resolvedPath)
}

func (f commitFiles) Stat(name string) (fs.FileInfo, error)  { return f.readInfo(name, followSymlink) }
func (f commitFiles) Lstat(name string) (fs.FileInfo, error) { return f.readInfo(name, keepSymlink) }

func (f commitFiles) readInfo(name string, policy symlinkPolicy) (fs.FileInfo, error) {
	node, err := f.findNode(name, policy)
	if err != nil {
		return nil, err
	}
	return node, nil
}

func (f commitFiles) ReadLink(name string) (string, error) {
	node, err := f.findNode(name, keepSymlink)
	if err != nil {
		return "", err
	}
	if node.mode != fs.ModeSymlink {
		return "", newPathError(name, fs.ErrInvalid)
	}
	return string(node.content), nil
}

func (f commitFiles) ReadFile(name string) ([]byte, error) {
	node, err := f.findNode(name, followSymlink)
	switch {
	case err != nil:
		return nil, err
	case node.IsDir():
		return nil, newPathError(name, errIsDirectory)
	case node.Size() > fileset.MaxFileSize:
		return nil, newPathError(name, fileset.ErrFileTooLarge)
	case bytes.HasPrefix(node.content, []byte("version https://git-lfs.github.com/spec/")):
		return nil, newPathError(name, errLFSPointer)
	}
	return append([]byte{}, node.content...), nil
}

func (f commitFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	node, err := f.findNode(name, followSymlink)
	if err != nil {
		return nil, err
	}
	if node.isSubmodule {
		return nil, newPathError(name, errSubmodule)
	}
	entries := make([]fs.DirEntry, len(node.children))
	for i, child := range node.children {
		entries[i] = fs.FileInfoToDirEntry(child)
	}
	return entries, nil
}

func (f commitFiles) DirFS(directory string) fs.FS {
	return commitDirectory{files: f, directory: directory}
}

// commitDirectory implements fs.StatFS and fs.ReadDirFS, which are all that a glob uses.
type commitDirectory struct {
	files     commitFiles
	directory string
}

func (d commitDirectory) Open(name string) (fs.File, error) {
	return nil, newPathError(name, errors.ErrUnsupported)
}

func (d commitDirectory) Stat(name string) (fs.FileInfo, error) {
	return d.files.Stat(filepath.Join(d.directory, name))
}

func (d commitDirectory) ReadDir(name string) ([]fs.DirEntry, error) {
	return d.files.ReadDir(filepath.Join(d.directory, name))
}
