package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// fileScopedKeys are the top-level keys that affect only their own file. An environment cannot have them.
var fileScopedKeys = []string{"drift", "include"}

// CheckSources checks the location, the includes and the sections of each file. root is the
// merge of all files before any overlay, and values is the `values` section after the overlays.
func (c *Checker) CheckSources(root, values *yamlnode.Node) {
	if c == nil {
		return
	}
	for _, rule := range c.rules {
		if slices.Contains(c.findRules(rule.pos.File), rule) {
			c.addViolation(rule.pos, rule, "the file that declares a rule must lie outside its path")
		}
	}
	sections := sectionChecker{checker: c, environments: c.listUnconfinedEnvironments(), posByEntry: indexEntries(root, reference.IndexValues(values))}
	c.checkDuplicates()
	for _, source := range c.sources {
		file := c.newScope(yamlnode.Pos{File: source.Path, Line: 1}, "the file")
		for _, include := range source.Includes {
			c.newScope(include.Pos, "include").requireInside("loads", include.Path)
		}
		if !source.IsMerged {
			continue
		}
		file.requireInside("is loaded through a symlink as", source.Path)
		for _, path := range source.ImporterInputs {
			file.requireInput(path)
		}
		for _, secret := range source.ImporterSecrets {
			file.requireSecret(secret)
		}
		if len(file.rules) > 0 {
			for _, document := range source.Documents {
				sections.checkDocument(file, document)
			}
		}
	}
}

// checkDuplicates checks the IDs that several files declare. The merge fails for those, so CheckState
// does not run, and the merge's error does not say which of the files may declare the object.
func (c *Checker) checkDuplicates() {
	positionsByID := map[resource.ID][]yamlnode.Pos{}
	for _, source := range c.sources {
		for _, document := range source.Documents {
			for _, kind := range resource.FilterKinds(func(info resource.KindInfo) bool { return source.IsMerged && info.Section != "" }) {
				for _, entry := range listFields(document.Get(kind.Info().Section)) {
					positionsByID[kind.ID(entry.Key)] = append(positionsByID[kind.ID(entry.Key)], entry.Pos)
				}
			}
		}
	}
	maps.DeleteFunc(positionsByID, func(_ resource.ID, positions []yamlnode.Pos) bool { return len(positions) == 1 })
	for id, positions := range positionsByID {
		for _, pos := range positions {
			c.checkDeclaration(id.Kind, desired.Origin{Name: id.Name, Pos: pos})
		}
	}
}

// listUnconfinedEnvironments returns the names of the environments that a file outside every rule declares.
func (c *Checker) listUnconfinedEnvironments() []string {
	var names []string
	for _, source := range c.sources {
		if source.IsMerged && len(c.findRules(source.Path)) == 0 {
			for _, document := range source.Documents {
				names = append(names, document.Get("environments").Keys()...)
			}
		}
	}
	return names
}

// entryKey identifies an entry of a section, such as a pool, a value or a template.
type entryKey struct{ section, name string }

func (k entryKey) String() string { return k.section + "." + k.name }

// indexEntries returns the position of each entry of root. A section may be a reference to one of valuesByPath.
func indexEntries(root *yamlnode.Node, valuesByPath map[string]*yamlnode.Node) map[entryKey]yamlnode.Pos {
	posByEntry := map[entryKey]yamlnode.Pos{}
	for _, section := range root.Fields {
		for _, entry := range listFields(expandValue(section.Value, valuesByPath)) {
			posByEntry[entryKey{section.Key, entry.Key}] = entry.Pos
		}
	}
	return posByEntry
}

// expandValue returns the value that node references, or node itself, which may be nil.
func expandValue(node *yamlnode.Node, valuesByPath map[string]*yamlnode.Node) *yamlnode.Node {
	if node != nil {
		if name, isReference := reference.ParseValueName(node); isReference {
			return valuesByPath[name]
		}
	}
	return node
}

// sectionChecker checks the structure of confined files, in all of their environments.
type sectionChecker struct {
	checker      *Checker
	environments []string
	posByEntry   map[entryKey]yamlnode.Pos
}

func (s sectionChecker) checkDocument(file scope, document *yamlnode.Node) {
	for _, field := range document.Fields {
		switch {
		case slices.Contains(fileScopedKeys, field.Key) || strings.HasPrefix(field.Key, "x-"):
		case field.Key == "environments":
			s.checkEnvironments(file, field)
		default:
			s.checkSection(file, field)
		}
	}
}

func (s sectionChecker) checkEnvironments(file scope, environments yamlnode.Field) {
	requireMap(file, environments)
	for _, environment := range environments.Value.Fields {
		requireMap(file, environment)
		if !slices.Contains(s.environments, environment.Key) {
			file.withPos(environment.Pos).withSubject("environments." + environment.Key).addViolations("a confined file may only add to an environment that an unconfined file declares")
		}
		for _, section := range environment.Value.Fields {
			s.checkSection(file, section)
			if section.Value.Kind == yamlnode.Null && section.Value.Style != yamlnode.StyleEmpty {
				file.withPos(section.Pos).withSubject(section.Key).addViolations("null would remove the whole section; remove each entry by name")
			}
			for _, entry := range section.Value.Fields {
				key := entryKey{section.Key, entry.Key}
				if pos, isDeclared := s.posByEntry[key]; isDeclared && permittedFields.hasKey(section.Key) {
					s.checker.newScope(pos, key.String()).requireTrusted(entry.Pos, "this overlay")
				}
			}
		}
	}
}

func (s sectionChecker) checkSection(file scope, section yamlnode.Field) {
	if !permittedFields.hasKey(section.Key) {
		file.withPos(section.Pos).withSubject(section.Key).addViolations("a confined file cannot set this top-level key")
		return
	}
	requireMap(file, section)
	for _, entry := range section.Value.Fields {
		// The later steps find an entry's rules by its position, which an importer chooses.
		if !slices.Equal(s.checker.findRules(entry.Pos.File), file.rules) {
			file.withSubject(entryKey{section.Key, entry.Key}.String()).addViolations("the entry does not come from a file under the path")
		}
	}
}

// requireMap rejects a reference in place of a map, which would hide its keys from the checks.
func requireMap(file scope, field yamlnode.Field) {
	if field.Value.Kind != yamlnode.Map && field.Value.Kind != yamlnode.Null {
		file.withPos(field.Pos).withSubject(field.Key).addViolations("expected a map in a confined file, found %s", field.Value.Kind)
	}
}
