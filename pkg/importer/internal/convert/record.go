package convert

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Record reads one map of the input. It tracks the keys that were requested, so that
// WarnUnreadFields can report the unread keys and no setting is dropped without a warning.
type Record struct {
	Node *yamlnode.Node

	converter     *Converter
	requestedKeys []string
}

// NewRecord returns a Record for a map node, which may be nil.
func (c *Converter) NewRecord(node *yamlnode.Node) *Record {
	if node == nil {
		node = &yamlnode.Node{}
	}
	c.checkKind(node, yamlnode.Map)
	return &Record{Node: node, converter: c}
}

// checkKind reports whether node has the given kind. It records an error for any other kind except nil and null.
func (c *Converter) checkKind(node *yamlnode.Node, kind yamlnode.Kind) bool {
	if node != nil && node.Kind != kind && node.Kind != yamlnode.Null {
		c.Errors.Add(node.Pos, "expected %s, found %s", kind, node.Kind)
	}
	return node != nil && node.Kind == kind
}

// ListFields returns the fields of a map node, which may be nil.
func (c *Converter) ListFields(node *yamlnode.Node) []yamlnode.Field {
	if !c.checkKind(node, yamlnode.Map) {
		return nil
	}
	return node.Fields
}

// ForEachRecord calls readRecord for each non-blank map in list, which may be nil,
// and then warns about the map's unread fields.
func (c *Converter) ForEachRecord(list *yamlnode.Node, readRecord func(*Record)) {
	if !c.checkKind(list, yamlnode.List) {
		return
	}
	for _, item := range list.Items {
		if !nodes.IsBlank(item) && c.checkKind(item, yamlnode.Map) {
			record := c.NewRecord(item)
			readRecord(record)
			record.WarnUnreadFields()
		}
	}
}

// ReadValue returns the value of a setting, or nil. keys are the setting's aliases;
// different values under two aliases are an error.
func (r *Record) ReadValue(keys ...string) *yamlnode.Node {
	r.IgnoreKeys(keys...)
	var found *yamlnode.Node
	for _, key := range keys {
		value := r.Node.Get(key)
		switch {
		case !r.Node.Has(key):
		case nodes.IsEmpty(found):
			found = value
		case !nodes.IsEmpty(value) && value.JSON().Reveal() != found.JSON().Reveal():
			r.converter.Errors.Add(value.Pos, "`%s` conflicts with the same setting at %s", key, found.Pos)
		}
	}
	return found
}

// ReadNonEmpty is ReadValue, but returns nil for an empty value.
func (r *Record) ReadNonEmpty(keys ...string) *yamlnode.Node {
	if value := r.ReadValue(keys...); !nodes.IsEmpty(value) {
		return value
	}
	return nil
}

// ReadRequired returns a required scalar that is not secret. Otherwise it records an error and returns an empty string node.
func (r *Record) ReadRequired(keys ...string) *yamlnode.Node {
	value := r.ReadNonEmpty(keys...)
	switch {
	case value == nil:
		r.ReportMissing(keys...)
	case !value.IsScalar():
		r.converter.Errors.Add(value.Pos, "expected a single value, found %s", value.Kind)
	case value.Text.IsSecret():
		r.converter.Errors.Add(value.Pos, "`%s` is displayed unredacted, so it cannot come from the environment; set it with an override", keys[0])
	default:
		return value
	}
	return nodes.NewString(r.Node.Pos, "")
}

// ReportMissing records an error for a required setting, at the position of a mistyped key if the record has one.
func (r *Record) ReportMissing(keys ...string) {
	for _, field := range r.Node.Fields {
		if key := textutil.FindClosestMatch(field.Key, keys); key != "" && !slices.Contains(r.requestedKeys, field.Key) {
			r.converter.Errors.Add(field.Pos, "unknown key `%s`; did you mean `%s`?", field.Key, key)
			return
		}
	}
	r.converter.Errors.Add(r.Node.Pos, "`%s` is required", keys[0])
}

// IgnoreKeys suppresses the warning for keys that are not settings, such as live counts.
func (r *Record) IgnoreKeys(keys ...string) { r.requestedKeys = append(r.requestedKeys, keys...) }

// WarnUnsupported records a warning with reason for each of keys that has a value.
func (r *Record) WarnUnsupported(reason string, keys ...string) {
	for _, key := range keys {
		if value := r.ReadNonEmpty(key); value != nil {
			r.converter.Warnings.Add(value.Pos, "`%s` is not imported: %s", key, reason)
		}
	}
}

// ListUnreadFields returns the fields that were neither read nor ignored.
func (r *Record) ListUnreadFields() []yamlnode.Field {
	return slices.DeleteFunc(slices.Clone(r.Node.Fields), func(field yamlnode.Field) bool { return slices.Contains(r.requestedKeys, field.Key) })
}

// WarnUnreadFields records a warning for each unread field that has a value.
func (r *Record) WarnUnreadFields() {
	for _, field := range r.ListUnreadFields() {
		if nodes.IsBlank(field.Value) {
			continue
		}
		suggestion := ""
		if closestKey := textutil.FindClosestMatch(field.Key, r.requestedKeys); closestKey != "" {
			suggestion = "; did you mean `" + closestKey + "`?"
		}
		r.converter.Warnings.Add(field.Pos, "`%s` is not imported%s", field.Key, suggestion)
	}
}
