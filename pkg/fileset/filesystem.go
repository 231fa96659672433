package fileset

import (
	"io/fs"
	"os"
	"path/filepath"
)

// FileSystem is the source of a Reader's files. Paths use the separator of the
// operating system, and all methods except Lstat and ReadLink follow symlinks.
type FileSystem interface {
	// ReadFile returns an error for a file that is larger than MaxFileSize.
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Stat(path string) (fs.FileInfo, error)
	Lstat(path string) (fs.FileInfo, error)
	ReadLink(path string) (string, error)
	// AbsPath returns path relative to the root of the file system. It does not resolve symlinks.
	AbsPath(path string) string
	// RealPath returns the same string for all paths of one file, which need not exist.
	RealPath(path string) string
	// DirFS returns the files under directory.
	DirFS(directory string) fs.FS
}

// Host is the file system of the operating system.
var Host FileSystem = hostFileSystem{}

type hostFileSystem struct{}

func (hostFileSystem) ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file)
}

func (hostFileSystem) AbsPath(path string) string {
	absolutePath, _ := filepath.Abs(path) // fails only without a working directory, in which case no relative path is readable
	return absolutePath
}

func (hostFileSystem) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (hostFileSystem) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (hostFileSystem) Lstat(path string) (fs.FileInfo, error)     { return os.Lstat(path) }
func (hostFileSystem) ReadLink(path string) (string, error)       { return os.Readlink(path) }
func (hostFileSystem) RealPath(path string) string                { return RealPath(path) }
func (hostFileSystem) DirFS(directory string) fs.FS               { return os.DirFS(directory) }
