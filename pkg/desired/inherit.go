package desired

import (
	"reflect"
	"slices"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// inheritDefaults copies to the struct target each field of defaults that target
// does not set. Maps are merged by key. A list counts as set even if the list is empty.
func inheritDefaults[T any](target *T, defaults T) {
	inheritFields(reflect.ValueOf(target).Elem(), reflect.ValueOf(defaults))
}

func inheritFields(target, defaults reflect.Value) {
	for i := range target.NumField() {
		field := target.Type().Field(i)
		targetValue := target.Field(i)
		defaultValue := defaults.Field(i)
		switch {
		case !field.IsExported() || defaultValue.IsZero():
		case targetValue.IsZero():
			targetValue.Set(defaultValue)
		case field.Anonymous || field.Type == reflect.TypeFor[DefaultArgs]():
			inheritFields(targetValue, defaultValue)
		case field.Type == reflect.TypeFor[Value]():
			mergedValue := targetValue.Interface().(Value).mergeDefaults(defaultValue.Interface().(Value))
			targetValue.Set(reflect.ValueOf(mergedValue))
		case field.Type.Kind() == reflect.Map:
			mergedValue := reflect.MakeMap(field.Type)
			for _, source := range []reflect.Value{defaultValue, targetValue} {
				for key, value := range source.Seq2() {
					mergedValue.SetMapIndex(key, value)
				}
			}
			targetValue.Set(mergedValue)
		}
	}
}

// mergeDefaults returns v plus the entries of defaults that v lacks. It returns v unchanged unless v and defaults
// are plain maps.
func (v Value) mergeDefaults(defaults Value) Value {
	if !v.isPlainMap() || !defaults.isPlainMap() {
		return v
	}
	inheritedEntries := defaults.Node.Without(func(key string) bool { return v.Node.Get(key) != nil })
	return Value{Node: &yamlnode.Node{Kind: yamlnode.Map, Pos: v.Node.Pos, Fields: slices.Concat(inheritedEntries.Fields, v.Node.Fields)}}
}

// findTemplate returns the entry of templates that nameNode names, or nil after recording an error.
func findTemplate[T any](decoder *yamlnode.Decoder, nameNode *yamlnode.Node, section string, templates map[string]*T) *T {
	name := nameNode.Text.String()
	template := templates[name]
	if template == nil {
		decoder.Errorf(nameNode.Pos, "`%s` has no `%s`%s", section, name, suggestKey(decoder, name, templates))
	}
	return template
}

// findValuePos returns the position of the value of key in node. If key is
// absent, for example because it is inherited, it returns the position of node.
func findValuePos(node *yamlnode.Node, key string) yamlnode.Pos {
	if value := node.Get(key); value != nil {
		return value.Pos
	}
	return node.Pos
}
