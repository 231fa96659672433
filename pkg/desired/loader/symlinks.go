package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/damper-ctl/damper/pkg/fileset"
)

// checkSymlinks returns an error if path cannot be accessed because it, or one of its parent directories, is a
// symlink without a target. The missing target may contain configuration files, so it is not the same as an absent path.
func checkSymlinks(files fileset.FileSystem, path string) error {
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		_, err := files.Stat(path)
		if err == nil {
			return nil
		}
		if target, readlinkErr := files.ReadLink(path); readlinkErr == nil {
			// The cause is not wrapped, so that no caller mistakes it for fs.ErrNotExist.
			return fmt.Errorf("follow symlink %s to %s: %s; restore its target, or delete the symlink", path, target, errors.Unwrap(err).Error())
		}
	}
	return nil
}

// globFS is the directory of an include's glob. It records a symlink without a target, which a glob would skip.
type globFS struct {
	fs.FS
	files      fileset.FileSystem
	directory  string
	symlinkErr error
}

func (g *globFS) Stat(name string) (fs.FileInfo, error) {
	info, err := fs.Stat(g.FS, name)
	g.recordSymlinkError(name, err)
	return info, err
}

func (g *globFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(g.FS, name)
	g.recordSymlinkError(name, err)
	return entries, err
}

func (g *globFS) recordSymlinkError(name string, accessErr error) {
	if accessErr != nil && g.symlinkErr == nil && !isHidden(filepath.Base(name)) {
		g.symlinkErr = checkSymlinks(g.files, filepath.Join(g.directory, name))
	}
}
