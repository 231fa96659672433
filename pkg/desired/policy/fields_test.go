package policy

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// refusedKeys are the key paths that permittedFields omits on purpose.
var refusedKeys = strings.Fields("owner prune drift airflow nomad vault dag_folder dag_defaults host_defaults supervisor alerts")

// TestEveryFieldIsClassified fails for a new section or field, until it is added to permittedFields or to refusedKeys.
func TestEveryFieldIsClassified(t *testing.T) {
	sections := fieldSet{}
	for key, fields := range permittedFields {
		sections[key] = fieldSet{"*": fields}
	}
	assertClassified(t, reflect.TypeFor[desired.State](), sections, "", nil)
}

func assertClassified(t *testing.T, goType reflect.Type, fields fieldSet, keyPath string, ancestors []reflect.Type) {
	switch {
	case goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice:
		assertClassified(t, goType.Elem(), fields, keyPath, ancestors)
	case goType.Kind() == reflect.Map:
		assertClassified(t, goType.Elem(), fields["*"], keyPath+"*.", ancestors)
	case goType.Kind() == reflect.Struct && !slices.Contains(ancestors, goType):
		for _, field := range reflect.VisibleFields(goType) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			switch {
			case key == "" || key == "-" || slices.Contains(refusedKeys, keyPath+key):
			case fields.hasKey(key):
				assertClassified(t, field.Type, fields[key], keyPath+key+".", append(ancestors, goType))
			default:
				t.Errorf("%s is in neither permittedFields nor refusedKeys", keyPath+key)
			}
		}
	}
}

func TestUnlistedFieldIsRefused(t *testing.T) {
	documents, _ := yamlnode.Parse("team.yaml", []byte("slots: 1\nduring: [{slots: {job: a, new_field: b}}]"))
	var errs yamlnode.Errors
	declaration := scope{checker: &Checker{errs: &errs}, subject: "pools.a", rules: []*Rule{{Path: "team.yaml"}}}
	declaration.checkFields(documents[0], permittedFields["pools"])
	if len(errs) != 1 || !strings.HasPrefix(errs.Error(), "team.yaml:2:27: pools.a: a confined file cannot set `new_field`") {
		t.Errorf("errors = %v, expected one for new_field", errs)
	}
}

// TestIncludesGlobIsSound compares includesGlob with the matches of all short names.
func TestIncludesGlobIsSound(t *testing.T) {
	globs := listSequences([]string{"a", "b", "*", "?", "[ab]", "[!a]"}, 3)
	names := listSequences([]string{"a", "b", "c"}, 4)
	for _, outer := range globs {
		for _, inner := range globs {
			if !includesGlob(outer, inner) {
				continue
			}
			for _, name := range names {
				if resource.MatchGlob(inner, name) && !resource.MatchGlob(outer, name) {
					t.Fatalf("includesGlob(%q, %q) is true, but only the second matches %q", outer, inner, name)
				}
			}
		}
	}
}

// listSequences returns each concatenation of up to maxLength elements.
func listSequences(elements []string, maxLength int) []string {
	sequences := []string{""}
	if maxLength > 0 {
		for _, suffix := range listSequences(elements, maxLength-1) {
			for _, element := range elements {
				sequences = append(sequences, element+suffix)
			}
		}
	}
	return sequences
}
