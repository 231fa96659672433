// Package loader builds a desired.State from configuration files. Read finds,
// parses and merges the files. Tree.BuildState then applies an environment and
// the --set flags, resolves references, and decodes and validates the result.
// The package uses no network itself: its caller may provide the secret stores.
package loader

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"path/filepath"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired/policy"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Stdin is the path that selects standard input.
const Stdin = "-"

// stdinName is the file name of standard input in positions.
const stdinName = "<stdin>"

// Limits on all files together, after alias expansion.
const (
	maxTotalBytes = 256 << 20
	maxTotalNodes = 2_000_000
)

// Input specifies the files to read.
type Input struct {
	Paths  []string // files, directories, or Stdin
	Roots  []string // additional directories whose files the configuration may reference
	Stdin  io.Reader
	Getenv func(string) string
	// OpenSecretStores is called once for each load that needs them. If it is nil, ${vault:} and ${sops:} stay unresolved.
	OpenSecretStores func(environment string) SecretStores
	// Repository contains Paths, and replaces Roots. If it is nil, the paths are on the host.
	Repository fileset.FileSystem
	// HostFiles replaces the host's file system. It may be nil.
	HostFiles fileset.FileSystem
}

// Tree is the parsed and merged configuration, before an environment is selected.
type Tree struct {
	input         Input
	reader        *fileset.Reader
	finder        *fileFinder
	searches      []fileSearch
	files         []*sourceFile          // in load order
	filesByKey    map[string]*sourceFile // keyed by real path; see also importFile
	totalBytes    int
	totalNodes    int
	contentHash   hash.Hash
	documentsHash []byte
	errs          yamlnode.Errors

	warnings yamlnode.Errors
	// pendingImports run after all includes, so that importing a file never prevents its own includes from loading.
	pendingImports  []func()
	importedSecrets []secret.Text

	root        *yamlnode.Node
	policy      *policy.Policy            // nil if no file declares one
	driftByFile map[string]yamlnode.Field // each file's top-level `drift`
}

// sourceFile is one file of a Tree.
type sourceFile struct {
	path           string
	data           []byte
	documents      []*yamlnode.Node
	errs           yamlnode.Errors
	includesLoaded bool
	// isImporterInput excludes the file from the merge: it has another tool's
	// format, and only the importer's output is loaded.
	isImporterInput bool

	// These fields record what loading the file has accessed, for the policy.
	includes        []policy.Include
	importerInputs  []string
	importerSecrets []reference.Reference
}

// Read parses and merges the files of input. It returns no error: BuildState
// reports parse errors together with validation errors.
func Read(input Input) *Tree {
	reader := newReader(input)
	t := &Tree{
		input:       input,
		reader:      reader,
		finder:      newFileFinder(reader),
		filesByKey:  map[string]*sourceFile{},
		contentHash: sha256.New(),
		driftByFile: map[string]yamlnode.Field{},
	}
	for _, inputPath := range input.Paths {
		paths, err := t.runSearch(func(finder *fileFinder) ([]string, error) { return finder.expandPath(inputPath) })
		if err != nil {
			t.errs.Add(yamlnode.Pos{File: inputPath}, "%v", err)
		}
		for _, path := range paths {
			t.parseFile(path, reader.ReadUnrestricted)
		}
	}
	for _, file := range slices.Clone(t.files) {
		t.loadIncludes(file, nil)
	}
	for _, runImport := range t.pendingImports {
		runImport()
	}
	t.excludeEncryptedFiles()
	t.loadPolicy()
	t.mergeFiles()
	return t
}

func newReader(input Input) *fileset.Reader {
	if input.Repository != nil {
		return fileset.NewRepositoryReader(input.Repository)
	}
	return fileset.NewHostReader(cmp.Or(input.HostFiles, fileset.Host), listRoots(input)...)
}

// listRoots returns the directories whose files the configuration may reference.
func listRoots(input Input) []string {
	roots := append([]string{"."}, input.Roots...)
	for _, path := range input.Paths {
		if !isDirectory(fileset.Host, path) {
			path = filepath.Dir(path)
		}
		roots = append(roots, path)
	}
	return roots
}

// parseFile reads and parses path. A file is parsed once, even if several paths resolve to it.
func (t *Tree) parseFile(path string, readFile func(string) ([]byte, error)) *sourceFile {
	realPath := t.reader.FileSystem().RealPath(path)
	if file := t.filesByKey[realPath]; file != nil {
		return file
	}
	if path == Stdin {
		path = stdinName
		readFile = func(string) ([]byte, error) { return fileset.ReadAll(t.input.Stdin) }
	}
	file := &sourceFile{path: path}
	t.addFile(realPath, file)
	if t.exceedsLimits() {
		return file
	}
	data, err := readFile(path)
	if err != nil {
		file.errs.Add(yamlnode.Pos{File: path}, "%v", cmp.Or(errors.Unwrap(err), err))
		return file
	}
	t.contentHash.Write(data)
	file.data = data
	file.documents, file.errs = yamlnode.Parse(path, data)
	t.checkSizeLimit(file)
	return file
}

func (t *Tree) addFile(key string, file *sourceFile) {
	t.filesByKey[key] = file
	t.files = append(t.files, file)
}

func (t *Tree) exceedsLimits() bool {
	return t.totalBytes > maxTotalBytes || t.totalNodes > maxTotalNodes
}

// checkSizeLimit adds the expanded size of file to the totals, and discards its documents if they exceed a limit.
func (t *Tree) checkSizeLimit(file *sourceFile) {
	for _, document := range file.documents {
		t.totalBytes += document.ExpandedSize()
		t.totalNodes += document.CountNodes()
	}
	if t.exceedsLimits() {
		file.documents = nil
		t.errs.Add(yamlnode.Pos{File: file.path}, "the configuration expands to more than %d MiB or %d nodes when this file is added", maxTotalBytes>>20, maxTotalNodes)
	}
}
