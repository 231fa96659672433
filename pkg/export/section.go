package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// section contains the exported objects of one kind.
type section struct {
	kind     resource.Kind
	entries  []yamlnode.Field
	comments []string // the omitted objects, each with its reason
}

// addEntry adds an object. It uses the short form if shortFormKey is the entry's
// only key and its value is not a map.
func (s *section) addEntry(name string, entry *entry, shortFormKey string) {
	value := entry.buildNode()
	if len(entry.fields) == 1 && entry.fields[0].Key == shortFormKey && entry.fields[0].Value.Kind != yamlnode.Map {
		value = entry.fields[0].Value
	}
	s.entries = append(s.entries, yamlnode.Field{Key: name, Value: value, Comment: strings.Join(entry.comments, "\n")})
}

func (s *section) omitObject(name, reason string) {
	s.comments = append(s.comments, fmt.Sprintf("Left out %q: %s.", name, reason))
}

func (s *section) isEmpty() bool { return len(s.entries) == 0 && len(s.comments) == 0 }

// buildField returns the section as a top-level field, with its entries and comments sorted.
func (s *section) buildField() yamlnode.Field {
	slices.SortFunc(s.entries, func(a, b yamlnode.Field) int { return cmp.Compare(a.Key, b.Key) })
	slices.Sort(s.comments)
	return yamlnode.Field{
		Key:     s.kind.Info().Section,
		Value:   &yamlnode.Node{Kind: yamlnode.Map, Fields: s.entries},
		Comment: strings.Join(s.comments, "\n"),
	}
}

// entry accumulates the fields and comments of one exported object.
type entry struct {
	fields   []yamlnode.Field
	comments []string
}

func (e *entry) setField(key string, value *yamlnode.Node) {
	e.fields = append(e.fields, yamlnode.Field{Key: key, Value: value})
}

// setString sets key unless value is empty.
func (e *entry) setString(key, value string) {
	if value != "" {
		e.setField(key, newStringNode(value))
	}
}

func (e *entry) addComment(text string) { e.comments = append(e.comments, text) }

func (e *entry) buildNode() *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.Map, Fields: e.fields}
}

func newStringNode(value string) *yamlnode.Node {
	return &yamlnode.Node{Kind: yamlnode.String, Text: secret.Plain(value)}
}

func newLiteralNode[T int | bool](value T) *yamlnode.Node {
	return yamlnode.NewScalar(yamlnode.Pos{}, fmt.Sprint(value))
}
