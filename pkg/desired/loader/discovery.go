package loader

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// fileFinder expands directories and globs to file paths.
type fileFinder struct {
	reader              *fileset.Reader // enforces the permitted roots
	files               fileset.FileSystem
	searchedDirectories map[string]bool
}

func newFileFinder(reader *fileset.Reader) *fileFinder {
	return &fileFinder{reader: reader, files: reader.FileSystem(), searchedDirectories: map[string]bool{}}
}

func isDirectory(files fileset.FileSystem, path string) bool {
	info, err := files.Stat(path)
	return err == nil && info.IsDir()
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func hasYAMLExtension(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".yaml" || extension == ".yml"
}

// expandPath returns the YAML files under path if it is a directory, and otherwise path itself.
func (f *fileFinder) expandPath(path string) ([]string, error) {
	if path == Stdin {
		return []string{path}, nil
	}
	if err := checkSymlinks(f.files, path); err != nil {
		return nil, err
	}
	if !isDirectory(f.files, path) {
		return []string{filepath.Clean(path)}, nil
	}
	paths, err := f.scanDirectory(path, map[string]bool{})
	if err == nil && len(paths) == 0 {
		err = errors.New("the directory has no .yaml or .yml files")
	}
	return paths, err
}

// scanDirectory lists YAML files recursively, skipping hidden entries. It
// follows symlinks, because a mounted ConfigMap consists of them.
func (f *fileFinder) scanDirectory(directory string, visited map[string]bool) ([]string, error) {
	realPath := f.files.RealPath(directory)
	if visited[realPath] {
		return nil, nil
	}
	visited[realPath] = true
	f.searchedDirectories[directory] = true
	entries, err := f.files.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		if isHidden(entry.Name()) {
			continue
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			if err := checkSymlinks(f.files, path); err != nil {
				return nil, err
			}
		}
		switch {
		case !entry.Type().IsRegular() && isDirectory(f.files, path):
			nestedPaths, err := f.scanDirectory(path, visited)
			if err != nil {
				return nil, err
			}
			paths = append(paths, nestedPaths...)
		case hasYAMLExtension(path):
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// expandInclude returns the files that include.Path matches. An existing path is never treated as a glob.
func (f *fileFinder) expandInclude(include Include) ([]string, error) {
	if strings.Contains(include.Path, "${") {
		return nil, errors.New("the path cannot contain ${...}, because includes are read before references are resolved")
	}
	path := yamlnode.ResolveRelative(include.pos, include.Path)
	if _, err := f.files.Stat(path); err == nil {
		if err := f.reader.CheckPath(path); err != nil {
			return nil, err
		}
		return f.expandPath(path)
	}
	baseDirectory, glob := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(include.Path)))
	baseDirectory = yamlnode.ResolveRelative(include.pos, baseDirectory)
	if err := f.reader.CheckPath(baseDirectory); err != nil {
		return nil, err
	}
	f.searchedDirectories[baseDirectory] = true
	directory := &globFS{FS: f.files.DirFS(baseDirectory), files: f.files, directory: baseDirectory}
	matches, err := doublestar.Glob(directory, glob, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	if err := cmp.Or(checkSymlinks(f.files, baseDirectory), directory.symlinkErr, err); err != nil {
		return nil, fmt.Errorf("%s: %w", include.Path, err)
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("%s matches no file", include.Path)
	}
	for i, match := range matches {
		matches[i] = filepath.Join(baseDirectory, match)
	}
	slices.Sort(matches)
	return matches, nil
}
