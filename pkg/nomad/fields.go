package nomad

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// collectSetFields adds one path for each TYPE.FIELD below value that has a non-zero value or is a block.
func collectSetFields(pathsByField map[string]string, path string, value reflect.Value) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		for field, child := range value.Fields() {
			if child = reflect.Indirect(child); !child.IsValid() || child.Kind() != reflect.Struct && isEmptyValue(child) {
				continue
			}
			childPath := strings.TrimPrefix(path+"."+field.Name, ".")
			pathsByField[value.Type().Name()+"."+field.Name] = childPath
			collectSetFields(pathsByField, childPath, child)
		}
	case reflect.Slice, reflect.Map:
		for key, element := range value.Seq2() {
			collectSetFields(pathsByField, fmt.Sprintf("%s[%v]", path, key), element)
		}
	default:
	}
}

func isEmptyValue(value reflect.Value) bool {
	isCollection := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
	return !value.IsValid() || value.IsZero() || isCollection && value.Len() == 0
}

// findUnknownField returns the path of a non-empty value in decoded JSON that targetType has no field for, or "".
func findUnknownField(path string, decodedValue any, targetType reflect.Type) string {
	if targetType.Kind() == reflect.Pointer {
		targetType = targetType.Elem()
	}
	switch decodedValue := decodedValue.(type) {
	case []any:
		for i := 0; i < len(decodedValue) && targetType.Kind() == reflect.Slice; i++ {
			if unknownPath := findUnknownField(fmt.Sprintf("%s[%d]", path, i), decodedValue[i], targetType.Elem()); unknownPath != "" {
				return unknownPath
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(decodedValue)) {
			childPath := strings.TrimPrefix(path+"."+key, ".")
			childType := findChildType(targetType, key)
			if childType == nil && !isEmptyValue(reflect.ValueOf(decodedValue[key])) {
				return childPath
			}
			if childType == nil {
				continue
			}
			if unknownPath := findUnknownField(childPath, decodedValue[key], childType); unknownPath != "" {
				return unknownPath
			}
		}
	}
	return ""
}

// findChildType returns the type that encoding/json decodes a key of parentType into, or nil.
func findChildType(parentType reflect.Type, key string) reflect.Type {
	switch parentType.Kind() {
	case reflect.Map:
		return parentType.Elem()
	case reflect.Struct:
		field, _ := parentType.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
		return field.Type
	default:
		return parentType
	}
}
