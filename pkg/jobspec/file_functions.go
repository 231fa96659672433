package jobspec

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// resolveFileCalls returns text with each call of a filesystem function replaced by
// its result, because the Nomad server rejects these functions.
func (f *hclFile) resolveFileCalls(body *hclsyntax.Body, text string) string {
	var calls []*hclsyntax.FunctionCallExpr
	for _, call := range listNodes[*hclsyntax.FunctionCallExpr](body) {
		switch call.Name {
		case "file", "filebase64", "fileexists":
			calls = append(calls, call)
		case "fileset":
			f.errorf(call.NameRange, "fileset() is not supported; name each file with file()")
		}
	}
	slices.SortFunc(calls, func(a, b *hclsyntax.FunctionCallExpr) int {
		return cmp.Compare(a.Range().Start.Byte, b.Range().Start.Byte)
	})
	var output strings.Builder
	offset := 0
	for _, call := range calls {
		sourceRange := call.Range()
		result, err := f.evaluateFileCall(call)
		if err == nil && output.Len()+len(result) > fileset.MaxFileSize {
			f.errorf(sourceRange, "jobspec is larger than 32 MiB after its files are inlined")
			break
		}
		if err != nil {
			f.errorf(sourceRange, "%s(): %v", call.Name, err)
		} else if sourceRange.Start.Byte >= offset {
			// The newlines preserve the line numbers in Nomad's errors.
			output.WriteString(text[offset:sourceRange.Start.Byte] + "(" + result + strings.Repeat("\n", sourceRange.End.Line-sourceRange.Start.Line) + ")")
			offset = sourceRange.End.Byte
		}
	}
	return output.String() + text[offset:]
}

// listFileEnvKeys returns the keys, as in Draft.SecretKeys, of the env values below body that may contain a file's content.
func (f *hclFile) listFileEnvKeys(body *hclsyntax.Body) (keys []string) {
	if attribute, ok := body.Attributes["env"]; ok && f.readsFile(attribute.Expr, map[string]bool{}) {
		keys = append(keys, "Env")
	}
	for _, block := range body.Blocks {
		keys = append(keys, f.listFileEnvKeys(block.Body)...)
		for name, attribute := range block.Body.Attributes {
			if block.Type == "env" && f.readsFile(attribute.Expr, map[string]bool{}) {
				keys = append(keys, name)
			}
		}
	}
	return keys
}

// readsFile reports whether expr, or a local that it refers to, calls file() or filebase64().
func (f *hclFile) readsFile(expr hcl.Expression, visitedLocals map[string]bool) (found bool) {
	if node, ok := expr.(hclsyntax.Node); ok {
		found = slices.ContainsFunc(listNodes[*hclsyntax.FunctionCallExpr](node), func(call *hclsyntax.FunctionCallExpr) bool {
			return call.Name == "file" || call.Name == "filebase64"
		})
	}
	for _, name := range listReferencedLocals(expr) {
		if local, ok := f.locals[name]; ok && !visitedLocals[name] {
			visitedLocals[name] = true
			found = found || f.readsFile(local, visitedLocals)
		}
	}
	return found
}

// evaluateFileCall returns the result of a filesystem function as an HCL literal.
func (f *hclFile) evaluateFileCall(call *hclsyntax.FunctionCallExpr) (string, error) {
	if len(call.Args) != 1 {
		return "", fmt.Errorf("expected 1 path argument, found %d", len(call.Args))
	}
	path, ok := f.evaluateString(call.Args[0])
	if !ok {
		return "", errors.New("the path " + staticExpressionHint)
	}
	path = yamlnode.ResolveRelative(yamlnode.Pos{File: f.path}, path)
	f.readPaths = append(f.readPaths, path)
	text, err := f.files.ReadText(path)
	switch {
	case call.Name == "fileexists" && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return strconv.FormatBool(err == nil), nil
	case err != nil:
		return "", err
	case call.Name == "filebase64":
		data, err := f.files.Read(path)
		return quoteHCLString(base64.StdEncoding.EncodeToString(data)), err
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%s is not UTF-8 text; use filebase64()", path)
	}
	return quoteHCLString(text), nil
}
