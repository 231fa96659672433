package desired

import (
	"reflect"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// isSameDeclaration is reflect.DeepEqual, except that positions in the same file are equal, and so are functions.
func isSameDeclaration[T any](first, second *T) bool {
	return pointerPairs{}.isEqual(reflect.ValueOf(first), reflect.ValueOf(second))
}

// pointerPairs has the pointers that a comparison has already followed, which ends it at a cycle.
type pointerPairs map[pointerPair]bool

type pointerPair struct {
	first, second uintptr
	pointerType   reflect.Type
}

func (visited pointerPairs) isEqual(first, second reflect.Value) bool {
	if !first.IsValid() || !second.IsValid() || first.Type() != second.Type() {
		return !first.IsValid() && !second.IsValid()
	}
	switch first.Kind() {
	case reflect.Func:
		return true
	case reflect.Interface:
		return visited.isEqual(first.Elem(), second.Elem())
	case reflect.Pointer:
		pair := pointerPair{first.Pointer(), second.Pointer(), first.Type()}
		if pair.first == pair.second || visited[pair] {
			return true
		}
		visited[pair] = true
		return visited.isEqual(first.Elem(), second.Elem())
	case reflect.Struct:
		if first.Type() == reflect.TypeFor[yamlnode.Pos]() {
			return first.FieldByName("File").Equal(second.FieldByName("File"))
		}
		return visited.areElementsEqual(first.NumField(), first.Field, second.Field)
	case reflect.Slice, reflect.Array:
		return first.Len() == second.Len() && visited.areElementsEqual(first.Len(), first.Index, second.Index)
	case reflect.Map:
		for key, value := range first.Seq2() {
			if !visited.isEqual(value, second.MapIndex(key)) {
				return false
			}
		}
		return first.Len() == second.Len()
	default:
		return first.Equal(second)
	}
}

func (visited pointerPairs) areElementsEqual(count int, getFirst, getSecond func(int) reflect.Value) bool {
	for i := range count {
		if !visited.isEqual(getFirst(i), getSecond(i)) {
			return false
		}
	}
	return true
}
