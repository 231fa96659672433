package jobspec

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// structKeys contains the accepted keys for the fields of a Nomad API struct: the
// JSON name (MemoryMB), its snake case (memory_mb) and the HCL name (memory).
type structKeys struct {
	fields map[string]reflect.StructField // keyed by normalized key
	names  []string                       // the candidates for suggestions
}

var structKeysCache sync.Map

func getStructKeys(structType reflect.Type) structKeys {
	if cachedKeys, ok := structKeysCache.Load(structType); ok {
		return cachedKeys.(structKeys) //nolint:forcetypeassert // the cache contains only structKeys
	}
	keys := structKeys{fields: map[string]reflect.StructField{}}
	fields := slices.DeleteFunc(reflect.VisibleFields(structType), func(field reflect.StructField) bool { return field.Tag.Get("json") == "-" })
	addKey := func(name string, field reflect.StructField) {
		if _, exists := keys.fields[normalizeKey(name)]; name != "" && !exists {
			keys.fields[normalizeKey(name)] = field
			keys.names = append(keys.names, name)
		}
	}
	for _, field := range fields {
		addKey(SnakeCase(field.Name), field)
	}
	for _, field := range fields {
		name, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
		addKey(name, field)
	}
	structKeysCache.Store(structType, keys)
	return keys
}

func normalizeKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

var wordBoundaryPattern = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// SnakeCase converts a Nomad API field name to the key that inline specs use.
func SnakeCase(name string) string {
	return strings.ToLower(wordBoundaryPattern.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

// isIdentityField reports whether plans and logs print field to identify an object.
func isIdentityField(field reflect.StructField) bool {
	return slices.Contains([]string{"ID", "Name", "Namespace", "Type"}, field.Name)
}
