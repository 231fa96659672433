package reference

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Prefix is the text between ${ and the name of a reference.
type Prefix string

// The values of Prefix. All except Values resolve to secrets.
const (
	Values Prefix = "values."
	Env    Prefix = "env:"
	File   Prefix = "file:"
	Vault  Prefix = "vault:"
	SOPS   Prefix = "sops:"
)

const prefixPattern = `(values\.|env:|file:|vault:|sops:)`

var (
	// referencePattern captures an escaping $, the prefix, the name and the closing brace.
	referencePattern        = regexp.MustCompile(`(\$?)\$\{` + prefixPattern + `([^{}$]*)(\}?)`)
	escapedReferencePattern = regexp.MustCompile(`\$\$\{` + prefixPattern)
	// misspelledPattern matches text that was probably intended as a reference.
	misspelledPattern = regexp.MustCompile(`(?i)\$\{\s*(values?[.:]|env:|file:|vault:|sops:)[\pL_/.]`)
)

// Reference is one occurrence of ${PREFIXNAME}.
type Reference struct {
	Pos    yamlnode.Pos
	Prefix Prefix
	Name   string
}

func (r Reference) String() string { return "${" + string(r.Prefix) + r.Name + "}" }

// Location returns the variable's name, the Vault path, or the file's path resolved against
// the declaring file. key is the part after the # of a ${vault:} or ${sops:}.
func (r Reference) Location() (path, key string) {
	path = r.Name
	if r.ReadsStore() {
		path, key, _ = strings.Cut(r.Name, "#")
	}
	if r.Prefix == File || r.Prefix == SOPS {
		path = yamlnode.ResolveRelative(r.Pos, path)
	}
	return path, key
}

// ReadsStore reports whether the reference is a ${vault:} or a ${sops:}.
func (r Reference) ReadsStore() bool { return r.Prefix == Vault || r.Prefix == SOPS }

// systemMounts are Vault's built-in paths. Some return the token itself.
var systemMounts = []string{"auth", "cubbyhole", "identity", "sys"}

// validateLocation checks the name of a ${vault:} or ${sops:}.
func (r Reference) validateLocation() error {
	path, key, _ := strings.Cut(r.Name, "#")
	mount, _, _ := strings.Cut(path, "/")
	switch {
	case path == "" || key == "":
		return fmt.Errorf("expected ${%[1]sPATH#KEY}; $${%[1]s is the literal text", r.Prefix)
	case r.Prefix == SOPS:
		return nil
	case !IsCanonicalVaultPath(path):
		return errors.New("expected a path such as secret/data/NAME, without ?, % and empty, . or .. segments")
	case slices.Contains(systemMounts, mount):
		return fmt.Errorf("%s/ is not a KV secrets engine", mount)
	}
	return nil
}

// IsCanonicalVaultPath reports whether a request for path cannot reach another path, which a policy may forbid.
func IsCanonicalVaultPath(path string) bool {
	return fs.ValidPath(path) && path != "." && !strings.ContainsAny(path, "?%")
}

// IsVaultReference reports whether an element of secret.Text.References is a ${vault:}.
func IsVaultReference(text string) bool { return strings.HasPrefix(text, "${"+string(Vault)) }

// token is a run of literal text, or one reference.
type token struct {
	literal   string
	isEscaped bool      // literal is a reference, from which the escaping $ was removed
	reference Reference // zero for literal text
	isValid   bool      // the reference has a name and a closing brace
}

// scanTokens splits text, which is at pos, into tokens. The first and the last are literal, and may be empty.
func scanTokens(pos yamlnode.Pos, text string) iter.Seq[token] {
	return func(yield func(token) bool) {
		offset := 0
		for _, match := range referencePattern.FindAllStringSubmatchIndex(text, -1) {
			reference := Reference{Pos: pos, Prefix: Prefix(text[match[4]:match[5]]), Name: strings.TrimSpace(text[match[6]:match[7]])}
			next := token{reference: reference, isValid: reference.Name != "" && match[9] > match[8]}
			if match[3] > match[2] {
				next = token{literal: text[match[0]+1 : match[1]], isEscaped: true}
			} else if reference.ReadsStore() && strings.IndexAny(reference.Name, "-=?+") == 0 {
				continue // a shell's parameter expansion, such as ${vault:-default}
			}
			if !yield(token{literal: text[offset:match[0]]}) || !yield(next) {
				return
			}
			offset = match[1]
		}
		yield(token{literal: text[offset:]})
	}
}

// ListInText returns the references in text, which is at pos.
func ListInText(pos yamlnode.Pos, text string) []Reference {
	if !strings.Contains(text, "${") {
		return nil
	}
	var references []Reference
	for token := range scanTokens(pos, text) {
		if token.isValid {
			references = append(references, token.reference)
		}
	}
	return references
}

// ListInNode returns the references in the strings of an unresolved node, which may be nil.
func ListInNode(node *yamlnode.Node) []Reference {
	if node == nil {
		return nil
	}
	references := ListInText(node.Pos, node.Text.String())
	for _, item := range node.Items {
		references = append(references, ListInNode(item)...)
	}
	for _, field := range node.Fields {
		references = append(references, ListInNode(field.Value)...)
	}
	return references
}
