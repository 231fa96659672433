package loader

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/policy"
	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Include specifies additional files to load. A string is short for its `path`.
type Include struct {
	// Path is a file, a directory or a glob, relative to the including file.
	Path string `yaml:"path"`
	// Format is the format of another tool's files. It accepts the same values as `damper import --from`.
	Format string `yaml:"format"`
	// Overrides are Hydra overrides, such as env=prod, for the laminar format.
	Overrides []string `yaml:"overrides"`

	pos yamlnode.Pos
}

// DecodeNode decodes the short or the long form of an include.
func (i *Include) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	i.pos = node.Pos
	if node.IsScalar() {
		node = node.Wrap("path")
	}
	if decoder.DecodeFields(node, i) {
		decoder.Require(node, "path")
	}
	if !node.Has("format") && !node.Has("overrides") {
		return
	}
	if err := importer.CheckFormat(i.Format, i.Overrides); err != nil {
		decoder.Errorf(node.Pos, "include: %v", err)
		i.Path = ""
	}
}

// loadIncludes recursively loads the files that file includes. ancestors is the
// chain of includes that led to file, for cycle detection.
func (t *Tree) loadIncludes(file *sourceFile, ancestors []*sourceFile) {
	if file.includesLoaded {
		return
	}
	file.includesLoaded = true
	ancestors = append(ancestors, file)
	for _, include := range file.decodeIncludes() {
		paths, err := t.runSearch(func(finder *fileFinder) ([]string, error) { return finder.expandInclude(include) })
		if err != nil {
			file.errs.Add(include.pos, "include: %v", err)
		}
		// A glob such as "*.yaml" also matches the including file, which both branches skip.
		for _, path := range paths {
			file.includes = append(file.includes, policy.Include{Pos: include.pos, Path: path})
			if include.Format != "" {
				if t.filesByKey[t.reader.FileSystem().RealPath(path)] != file {
					t.pendingImports = append(t.pendingImports, func() { t.importFile(path, include) })
				}
				continue
			}
			included := t.parseFile(path, t.reader.Read)
			if included == file && len(paths) > 1 {
				continue
			}
			if cycleStart := slices.Index(ancestors, included); cycleStart >= 0 {
				file.errs.Add(include.pos, "include: these files include each other: %s", formatCycle(ancestors[cycleStart:]))
			}
			t.loadIncludes(included, ancestors)
		}
	}
}

// decodeIncludes returns the valid includes of all documents, and adds errors for the others to f.errs.
func (f *sourceFile) decodeIncludes() []Include {
	var includes []Include
	var decoder yamlnode.Decoder
	for _, document := range f.documents {
		if node := document.Get("include"); node != nil {
			var documentIncludes []Include
			decoder.Decode(node, &documentIncludes)
			includes = append(includes, documentIncludes...)
		}
	}
	f.errs = append(f.errs, decoder.Errors...)
	return slices.DeleteFunc(includes, func(include Include) bool { return include.Path == "" })
}

func formatCycle(files []*sourceFile) string {
	var chain strings.Builder
	for _, file := range files {
		chain.WriteString(file.path + " -> ")
	}
	return chain.String() + files[0].path
}
