package loader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// importFile converts a file in another tool's format and adds the result to
// the tree, once for each combination of format, overrides and real path.
func (t *Tree) importFile(path string, include Include) {
	key := fmt.Sprintf("%s %q %s", include.Format, include.Overrides, t.reader.FileSystem().RealPath(path))
	if t.filesByKey[key] != nil || t.exceedsLimits() {
		return
	}
	file := &sourceFile{path: path, includesLoaded: true}
	t.addFile(key, file)
	data, err := t.readImporterInput(path)
	if err != nil {
		file.errs.Add(include.pos, "include: %v", err)
		return
	}
	options := importer.Options{
		Overrides: include.Overrides,
		Read: func(inputPath string) ([]byte, error) {
			inputData, err := t.readImporterInput(inputPath)
			if err == nil {
				file.importerInputs = append(file.importerInputs, inputPath)
			}
			return inputData, err
		},
		Getenv: func(name string) string {
			file.importerSecrets = append(file.importerSecrets, reference.Reference{Prefix: reference.Env, Name: name})
			return t.input.Getenv(name)
		},
	}
	result, errs := importer.Convert(include.Format, path, data, options)
	if errs != nil {
		file.errs = errs
		return
	}
	file.documents = []*yamlnode.Node{escapeReferences(result.Tree)}
	t.warnings = append(t.warnings, result.Warnings...)
	for _, text := range result.Tree.Texts() {
		if text.IsSecret() {
			t.importedSecrets = append(t.importedSecrets, text)
		}
	}
	t.checkSizeLimit(file)
}

// ValidateImported validates an importer's output in isolation. The positions
// of the errors refer to the importer's input file.
func ValidateImported(document *yamlnode.Node) error {
	tree := Read(Input{})
	tree.files = append(tree.files, &sourceFile{path: document.Pos.File, documents: []*yamlnode.Node{escapeReferences(document)}})
	tree.mergeFiles()
	_, err := tree.BuildState(Selection{})
	return err
}

// readImporterInput reads path for an importer. It also excludes the file from
// the merge, because a directory scan may have loaded it as damper's own format.
func (t *Tree) readImporterInput(path string) ([]byte, error) {
	data, err := t.reader.Read(path)
	if err != nil {
		return nil, err
	}
	realPath := t.reader.FileSystem().RealPath(path)
	if file := t.filesByKey[realPath]; file != nil {
		file.isImporterInput = true
	}
	// Register the file under this path too: the positions of the imported nodes use it.
	t.addFile(realPath, &sourceFile{path: path, includesLoaded: true, isImporterInput: true})
	return data, nil
}

// escapeReferences escapes reference syntax in keys and strings, so that
// resolving the result restores the original text.
func escapeReferences(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.String && !node.Text.IsSecret() {
		escapedText, _ := node.Text.Template()
		return &yamlnode.Node{Kind: node.Kind, Pos: node.Pos, Text: secret.Plain(escapedText)}
	}
	escaped := *node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return escapeReferences(child) })
	escaped.Fields = slices.Clone(escaped.Fields)
	for i, field := range escaped.Fields {
		escaped.Fields[i].Key, _ = secret.Plain(field.Key).Template()
	}
	return &escaped
}

// addFormatHints returns errs as an error, or nil if errs is empty. The errors
// of a file in another tool's format are replaced by one that says how to import it.
func (t *Tree) addFormatHints(errs yamlnode.Errors) error {
	failedPaths := map[string]bool{}
	for _, err := range errs {
		failedPaths[err.Pos.File] = true
	}
	formatByPath := map[string]string{}
	for _, file := range t.files {
		if failedPaths[file.path] && !file.isImporterInput && file.data != nil {
			formatByPath[file.path] = importer.DetectFormat(file.path, file.data, yamlnode.ListKeys[File]())
		}
	}
	errs = slices.Clone(errs)
	for i, err := range errs {
		if format := formatByPath[err.Pos.File]; format != "" {
			path := cmp.Or(strings.TrimPrefix(err.Pos.File, stdinName), Stdin)
			errs[i] = yamlnode.Error{Pos: yamlnode.Pos{File: err.Pos.File}, Message: fmt.Sprintf(
				"detected another tool's file format; convert it with `damper import --from %s %s`, or include it with `format: %[1]s`", format, path)}
		}
	}
	return errs.Err()
}
