package desired

import (
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const maxOwnerLength = 100

// FullOwner returns the owner as ownership markers store it. Each environment is a separate owner.
func (s *State) FullOwner() string {
	if s.Owner == "" || s.Env == "" {
		return s.Owner
	}
	return s.Owner + "/" + s.Env
}

func (s *State) finalizeOwner(decoder *yamlnode.Decoder, root *yamlnode.Node) {
	s.Owner = strings.TrimSpace(s.Owner) // whitespace would cause an invisible mismatch with existing markers
	if s.Prune && s.Owner == "" {
		decoder.Errorf(root.Get("prune").Pos, "`prune` needs an `owner`, which identifies the objects that damper may delete")
	}
	if len(s.Owner) > maxOwnerLength || strings.ContainsFunc(s.Owner, unicode.IsControl) {
		decoder.Errorf(root.Get("owner").Pos, "owner: expected one line of at most %d characters", maxOwnerLength)
	}
}

// FileIndex relates the loaded configuration files to the file names in ownership markers.
type FileIndex interface {
	// MarkerName returns the name that markers store for the loaded file at path.
	MarkerName(path string) string
	// NewUnloadedFileSearch returns a search of the files that were not loaded.
	NewUnloadedFileSearch() UnloadedFileSearch
}

// UnloadedFileSearch determines whether an object that the state lacks was removed, or is in a file that was
// not loaded. It accesses the filesystem and caches what it reads, so each pass needs a new one.
type UnloadedFileSearch interface {
	// FindFile returns the marker name of a file that was not loaded and may
	// declare the object id, which was last applied from the file markerName.
	FindFile(id resource.ID, markerName string) (file string, isFound bool)
}

// MarkerFileName returns the name that an ownership marker stores for the file that declares an object.
func (s *State) MarkerFileName(origin Origin) string {
	if s.SourceFiles == nil {
		return ""
	}
	return s.SourceFiles.MarkerName(origin.Pos.File)
}

// NewUnloadedFileSearch returns a search of the files that were not loaded.
func (s *State) NewUnloadedFileSearch() UnloadedFileSearch {
	if s.SourceFiles == nil {
		return noFilesLoaded{}
	}
	return s.SourceFiles.NewUnloadedFileSearch()
}

// noFilesLoaded is the UnloadedFileSearch of a state that was not built from files.
type noFilesLoaded struct{}

func (noFilesLoaded) FindFile(_ resource.ID, markerName string) (string, bool) {
	return markerName, true
}

// IsRemoved reports whether the object id, which the state lacks, is also absent from all unloaded files.
func IsRemoved(search UnloadedFileSearch, id resource.ID, markerName string) bool {
	_, isFound := search.FindFile(id, markerName)
	return !isFound
}
