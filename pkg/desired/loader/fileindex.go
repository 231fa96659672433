package loader

import (
	"path/filepath"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// fileIndex implements desired.FileIndex. A file's marker name is its path
// relative to the directory of the file that declares `owner`.
type fileIndex struct {
	ownerDirectory    string            // absolute; empty if no file declares `owner`
	markerNameByPath  map[string]string // keyed by the path in positions
	loadedMarkerNames map[string]bool
	loadedRealPaths   map[string]bool
	files             fileset.FileSystem

	// These fields repeat the inputs of the load for the files that it omitted.
	environment string
	reader      *fileset.Reader
	roots       []string
	repository  fileset.FileSystem
	getenv      func(string) string
}

func (t *Tree) newFileIndex(ownerFile, environment string) *fileIndex {
	index := &fileIndex{
		markerNameByPath:  map[string]string{},
		loadedMarkerNames: map[string]bool{},
		loadedRealPaths:   map[string]bool{},
		files:             t.reader.FileSystem(),
		environment:       environment,
		reader:            t.reader,
		roots:             listRoots(t.input),
		repository:        t.input.Repository,
		getenv:            t.input.Getenv,
	}
	baseDirectory := index.files.AbsPath(filepath.Dir(ownerFile))
	for _, file := range t.files {
		markerName := Stdin
		if file.path != stdinName {
			markerName = index.formatMarkerName(baseDirectory, file.path)
			index.loadedRealPaths[index.files.RealPath(file.path)] = true
			if file.path == ownerFile {
				index.ownerDirectory = baseDirectory
			}
		}
		index.markerNameByPath[file.path] = markerName
		index.loadedMarkerNames[markerName] = true
	}
	return index
}

// formatMarkerName does not resolve symlinks, because the target of a mounted ConfigMap changes with each update.
func (i *fileIndex) formatMarkerName(baseDirectory, path string) string {
	relativePath, _ := filepath.Rel(baseDirectory, i.files.AbsPath(path))
	return filepath.ToSlash(relativePath)
}

// findOwnerFile returns the path of the file that declares `owner`, or "".
func findOwnerFile(document *yamlnode.Node) string {
	for _, field := range document.Fields {
		if field.Key == "owner" {
			return field.Pos.File
		}
	}
	return ""
}

func (i *fileIndex) MarkerName(path string) string { return i.markerNameByPath[path] }

func (i *fileIndex) NewUnloadedFileSearch() desired.UnloadedFileSearch {
	return &unloadedFileSearch{
		index:              i,
		visitedDirectories: map[string]bool{},
		searchedRoots:      map[string]bool{},
		isLoadedByPath:     map[string]bool{},
		fileByID:           map[resource.ID]string{},
	}
}

// isUnloaded reports whether the file markerName may exist but was not loaded.
func (i *fileIndex) isUnloaded(markerName string) bool {
	switch {
	case i.loadedMarkerNames[markerName]:
		return false
	case markerName == "" || markerName == Stdin || i.ownerDirectory == "":
		return true
	}
	path := i.getPath(markerName)
	return mayExist(i.files, path) && !i.loadedRealPaths[i.files.RealPath(path)]
}

func (i *fileIndex) getPath(markerName string) string {
	return filepath.Join(i.ownerDirectory, filepath.FromSlash(markerName))
}
