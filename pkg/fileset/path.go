package fileset

import (
	"path/filepath"
)

// RealPath returns the absolute form of path, with symlinks resolved in its longest existing prefix.
func RealPath(path string) string {
	if absolutePath, err := filepath.Abs(path); err == nil {
		path = absolutePath
	}
	if resolvedPath, err := filepath.EvalSymlinks(path); err == nil {
		return resolvedPath
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(RealPath(parent), filepath.Base(path))
	}
	return path
}
