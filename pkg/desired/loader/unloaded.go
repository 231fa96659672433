package loader

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxSearchedEntries limits the directory entries that one search lists, because the
// owner's directory may be the root of a large repository. The nearest entries come first.
const maxSearchedEntries = 20_000

// unloadedFileSearch implements desired.UnloadedFileSearch. It reads the filesystem
// lazily and once, so a service needs a new one to see a later rename.
type unloadedFileSearch struct {
	index              *fileIndex
	visitedDirectories map[string]bool // keyed by real path
	searchedRoots      map[string]bool
	isLoadedByPath     map[string]bool
	entryCount         int

	fileByID     map[resource.ID]string
	patterns     []idPattern
	invalidFiles []*sourceFile
}

// idPattern matches the IDs that a key with a ${values.NAME} can resolve to.
type idPattern struct {
	kind resource.Kind
	name *regexp.Regexp
	file string
}

func (s *unloadedFileSearch) FindFile(id resource.ID, markerName string) (string, bool) {
	if s.index.isUnloaded(markerName) {
		return markerName, true
	}
	if s.index.ownerDirectory == "" {
		return "", false
	}
	// The object may have moved to another file, or its file may have been renamed.
	s.searchRoot(s.index.ownerDirectory)
	s.searchRoot(filepath.Dir(s.index.getPath(markerName)))
	path := s.findDeclaration(desired.NormalizeDeclaredID(id))
	if path == "" {
		return "", false
	}
	return s.index.formatMarkerName(s.index.ownerDirectory, path), true
}

func (s *unloadedFileSearch) findDeclaration(id resource.ID) string {
	if path := s.fileByID[id]; path != "" {
		return path
	}
	for _, pattern := range s.patterns {
		if pattern.kind == id.Kind && pattern.name.MatchString(id.Name) {
			return pattern.file
		}
	}
	for _, file := range s.invalidFiles {
		if bytes.Contains(file.data, []byte(id.Name)) {
			return file.path
		}
	}
	return ""
}

// searchRoot adds the declarations of the files under root, breadth-first.
func (s *unloadedFileSearch) searchRoot(root string) {
	if s.searchedRoots[root] {
		return
	}
	s.searchedRoots[root] = true
	for queue := []string{root}; len(queue) > 0 && s.entryCount < maxSearchedEntries; queue = queue[1:] {
		queue = append(queue, s.searchDirectory(queue[0])...)
	}
}

// searchDirectory adds the declarations of the files in directory, and returns its subdirectories.
func (s *unloadedFileSearch) searchDirectory(directory string) []string {
	realPath := s.index.files.RealPath(directory)
	isOwnerDirectory := directory == s.index.ownerDirectory
	if s.visitedDirectories[realPath] || !isOwnerDirectory && s.index.reader.CheckPath(directory) != nil {
		return nil
	}
	s.visitedDirectories[realPath] = true
	entries, _ := s.index.files.ReadDir(directory) // damper could not load an unreadable directory either
	s.entryCount += len(entries)
	var subdirectories []string
	var trees []*Tree
	hasOtherOwner := false
	hasLoadedFile := false
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		info, err := s.index.files.Stat(path)
		switch {
		case err != nil || isHidden(entry.Name()):
		case info.IsDir():
			subdirectories = append(subdirectories, path)
		case !info.Mode().IsRegular() || !hasYAMLExtension(path):
		case s.isLoaded(path):
			hasLoadedFile = true
		default:
			tree := s.readCandidate(path)
			if tree != nil && tree.root.Has("owner") && !s.isLoaded(findOwnerFile(tree.root)) {
				hasOtherOwner = true // `owner` is declared once, so this file is part of another configuration
			} else if tree != nil {
				trees = append(trees, tree)
			}
		}
	}
	if hasOtherOwner && !hasLoadedFile {
		return nil
	}
	for _, tree := range trees {
		s.addTree(tree)
	}
	return subdirectories
}

// topLevelKeyPattern matches a line that starts with a key, in block or in flow style.
var topLevelKeyPattern = regexp.MustCompile(`(?m)(?:^[ \t]*|[{,]\s*)["']?(\w+)["']?[ \t]*:`)

// readCandidate reads path with its includes. It returns nil, without parsing, if no key of path is a section that declares objects.
func (s *unloadedFileSearch) readCandidate(path string) *Tree {
	text, err := newReader(Input{Roots: []string{path}, Repository: s.index.repository}).ReadText(path)
	if err != nil {
		return nil
	}
	hasSection := slices.ContainsFunc(topLevelKeyPattern.FindAllStringSubmatch(text, -1), func(match []string) bool {
		return match[1] == "owner" || match[1] == "include" || desired.IsObjectSection(match[1])
	})
	if !hasSection {
		return nil
	}
	return Read(Input{Paths: []string{path}, Roots: s.index.roots, Repository: s.index.repository, Getenv: s.index.getenv})
}

func (s *unloadedFileSearch) addTree(tree *Tree) {
	s.addSections(tree.root)
	if environment := tree.root.Get("environments").Get(s.index.environment); environment != nil {
		s.addSections(environment)
	}
	// A file with a syntax error has no sections, and may declare any name that it contains.
	if file := tree.files[0]; len(file.errs) > 0 && len(tree.root.Fields) == 0 {
		s.invalidFiles = append(s.invalidFiles, file)
	}
}

func (s *unloadedFileSearch) addSections(document *yamlnode.Node) {
	isRemoval := func(entry yamlnode.Field) bool {
		return entry.Value.Kind == yamlnode.Null && entry.Value.Style != yamlnode.StyleEmpty
	}
	for _, section := range document.Fields {
		for _, entry := range section.Value.Fields {
			if isRemoval(entry) || s.isLoaded(entry.Pos.File) {
				continue
			}
			for _, id := range desired.ListDeclaredIDs(section.Key, entry) {
				s.addID(id, entry.Pos.File)
			}
		}
	}
}

var valueReferencePattern = regexp.MustCompile(`\$\{values\.[^{}]*\}`)

func (s *unloadedFileSearch) addID(id resource.ID, file string) {
	literals := valueReferencePattern.Split(id.Name, -1)
	if len(literals) <= 1 {
		s.fileByID[id] = file
		return
	}
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	s.patterns = append(s.patterns, idPattern{kind: id.Kind, name: regexp.MustCompile("^" + strings.Join(literals, ".*") + "$"), file: file})
}

// isLoaded caches its result, because each entry of a file has the same path.
func (s *unloadedFileSearch) isLoaded(path string) bool {
	if _, isCached := s.isLoadedByPath[path]; !isCached {
		s.isLoadedByPath[path] = s.index.loadedRealPaths[s.index.files.RealPath(path)]
	}
	return s.isLoadedByPath[path]
}

// mayExist reports whether path exists, or is only inaccessible.
func mayExist(files fileset.FileSystem, path string) bool {
	_, err := files.Stat(path)
	return !errors.Is(err, fs.ErrNotExist) || checkSymlinks(files, path) != nil
}
