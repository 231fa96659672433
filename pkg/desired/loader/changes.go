package loader

import (
	"maps"
	"path/filepath"
	"slices"
)

// fileSearch is a repeatable search for files, and the paths that it returned during Read.
type fileSearch struct {
	findPaths func(*fileFinder) ([]string, error)
	paths     []string
}

// runSearch calls findPaths and records the result, so that HasChanged can repeat the search.
func (t *Tree) runSearch(findPaths func(*fileFinder) ([]string, error)) ([]string, error) {
	paths, err := findPaths(t.finder)
	t.searches = append(t.searches, fileSearch{findPaths: findPaths, paths: paths})
	return paths, err
}

// HasChanged reports whether a file was added, removed or modified since Read. This includes the files of ${file:}
// references.
func (t *Tree) HasChanged() bool {
	finder := newFileFinder(t.reader)
	return t.reader.HasChanged() || slices.ContainsFunc(t.searches, func(search fileSearch) bool {
		paths, _ := search.findPaths(finder)
		return !slices.Equal(paths, search.paths)
	})
}

// Directories returns the directories to watch for the changes that HasChanged detects.
func (t *Tree) Directories() []string {
	directories := maps.Clone(t.finder.searchedDirectories)
	for _, path := range t.reader.Paths() {
		directories[filepath.Dir(path)] = true
	}
	return slices.Sorted(maps.Keys(directories))
}
