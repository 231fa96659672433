package hydra

import (
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// override is `key=value`, `+key=value`, `++key=value` or `~key`, where the key
// is the path of a value or a config group.
type override struct {
	selection             groupSelection
	pos                   yamlnode.Pos
	key, packagePath      string
	isAddition, isRemoval bool
}

func (l *Loader) parseOverrides() []*override {
	var overrides []*override
	for _, text := range l.Overrides {
		key, value, hasValue := strings.Cut(text, "=")
		override := &override{isAddition: strings.HasPrefix(key, "+"), isRemoval: strings.HasPrefix(key, "~")}
		override.key, override.packagePath, _ = strings.Cut(strings.TrimLeft(key, "+~"), "@")
		override.pos = yamlnode.Pos{File: "override " + override.key} // omits the value, which may be a secret
		override.selection.options = yamlnode.NewScalar(override.pos, value)
		switch {
		case override.key == "" || !hasValue && !override.isRemoval:
			l.Errors.Add(yamlnode.Pos{File: "override"}, "expected key=value, +key=value or ~key")
			continue
		case override.isRemoval:
			override.selection.options = &yamlnode.Node{}
		case value == "":
			override.selection.options.Kind = yamlnode.String
		case strings.ContainsAny(value[:1], `[{"'`):
			documents, errs := yamlnode.Parse(override.pos.File, []byte(value))
			l.Errors = append(l.Errors, errs...)
			if len(errs) > 0 {
				continue
			}
			override.selection.options = documents[0]
		}
		overrides = append(overrides, override)
	}
	return overrides
}

func (l *Loader) applyOverride(root *yamlnode.Node, override *override) *yamlnode.Node {
	switch {
	case override.selection.isUsed:
		return root
	case override.isAddition && l.isGroup(override):
		return l.includeEntry(root, defaultsEntry{group: "/" + override.key, packagePath: override.packagePath, options: override.selection.options}, l.primaryDirectory, nil)
	}
	return l.assignValue(root, splitPath(override.key), override)
}

func (l *Loader) isGroup(override *override) bool {
	return strings.Contains(override.key, "/") || slices.ContainsFunc(listOptions(override.selection.options), func(option *yamlnode.Node) bool {
		_, err := l.Open(l.resolveConfigPath(l.primaryDirectory, override.key+"/"+option.Text.Reveal()) + ".yaml")
		return err == nil
	})
}

// assignValue returns a copy of node with override applied at path, or nil if override removes node.
func (l *Loader) assignValue(node *yamlnode.Node, path []string, override *override) *yamlnode.Node {
	if len(path) == 0 {
		if override.isRemoval {
			return nil
		}
		return mergeNodes(node, override.selection.options)
	}
	updatedNode := *node
	updatedNode.Items = slices.Clone(node.Items)
	updatedNode.Fields = slices.Clone(node.Fields)
	if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(node.Items) {
		updatedNode.Items[i] = l.assignValue(node.Items[i], path[1:], override)
		if updatedNode.Items[i] == nil {
			updatedNode.Items = slices.Delete(updatedNode.Items, i, i+1)
		}
	} else if i := slices.IndexFunc(node.Fields, func(field yamlnode.Field) bool { return field.Key == path[0] }); i >= 0 {
		updatedNode.Fields[i].Value = l.assignValue(node.Fields[i].Value, path[1:], override)
		if updatedNode.Fields[i].Value == nil {
			updatedNode.Fields = slices.Delete(updatedNode.Fields, i, i+1)
		}
	} else if override.isAddition && (node.Kind == yamlnode.Map || node.Kind == yamlnode.Null) {
		return mergeNodes(node, nestUnderPath(path, override.selection.options))
	} else {
		l.Errors.Add(override.pos, "the config has no `%s` at this path; to add a value, start the override with +", path[0])
	}
	return &updatedNode
}

// splitPath splits path into keys. a.b[0].c and a.b.0.c are equivalent.
func splitPath(path string) []string {
	return strings.Split(strings.TrimPrefix(strings.NewReplacer("[", ".", "]", "").Replace(path), "."), ".")
}
