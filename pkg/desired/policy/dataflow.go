package policy

import (
	"cmp"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// valueUse is the use of one value by the declarations of one file.
type valueUse struct{ file, name string }

// CheckComposed checks what flows into each declaration of document, which has its overlays
// applied and its references unresolved. It must be called before any secret store is read.
func (c *Checker) CheckComposed(document *yamlnode.Node) {
	if c == nil {
		return
	}
	c.composed = document
	c.valuesByPath = reference.IndexValues(document.Get("values"))
	for _, section := range document.Fields {
		if !permittedFields.hasKey(section.Key) || section.Value.Kind != yamlnode.Map {
			c.newScope(section.Pos, section.Key).checkField(section, yamlnode.Pos{})
			continue
		}
		for _, entry := range section.Value.Fields {
			c.newScope(entry.Pos, entryKey{section.Key, entry.Key}.String()).checkField(entry, yamlnode.Pos{})
		}
	}
}

// checkField checks a part of the declaration. If the part is in a value or a default, usePos is where the declaration uses it.
func (s scope) checkField(field yamlnode.Field, usePos yamlnode.Pos) {
	if s.requireTrusted(field.Pos, "`"+field.Key+"`") {
		s.checkText(field.Pos, field.Key, usePos)
		s.checkNode(field.Value, usePos)
	}
}

func (s scope) checkNode(node *yamlnode.Node, usePos yamlnode.Pos) {
	if node == nil || !s.requireTrusted(node.Pos, "this value") {
		return
	}
	s.checkText(node.Pos, node.Text.String(), usePos)
	for _, item := range node.Items {
		s.checkNode(item, usePos)
	}
	for _, field := range node.Fields {
		s.checkField(field, usePos)
	}
}

func (s scope) checkText(pos yamlnode.Pos, text string, usePos yamlnode.Pos) {
	usePos = cmp.Or(usePos, pos)
	for _, found := range reference.ListInText(pos, text) {
		if found.Prefix != reference.Values {
			s.withPos(usePos).requireSecret(found)
			continue
		}
		// One check for each file suffices, and keeps the time linear if a large value has many uses.
		use := valueUse{file: s.pos.File, name: found.Name}
		if !s.checker.visitedValues[use] {
			s.checker.visitedValues[use] = true
			s.checkNode(s.checker.valuesByPath[found.Name], usePos)
		}
	}
}
