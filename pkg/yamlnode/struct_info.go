package yamlnode

import (
	"reflect"
	"strings"
)

// structInfo caches the `yaml` tags of a struct type.
type structInfo struct {
	keys            []string
	fieldIndexByKey map[string][]int
	isSecretByKey   map[string]bool
}

func (d *Decoder) getStructInfo(structType reflect.Type) *structInfo {
	if info, ok := d.structInfoCache[structType]; ok {
		return info
	}
	info := &structInfo{fieldIndexByKey: map[string][]int{}, isSecretByKey: map[string]bool{}}
	for _, field := range reflect.VisibleFields(structType) {
		if key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			info.keys = append(info.keys, key)
			info.fieldIndexByKey[key] = field.Index
			info.isSecretByKey[key] = option == "secret"
		}
	}
	if d.structInfoCache == nil {
		d.structInfoCache = map[reflect.Type]*structInfo{}
	}
	d.structInfoCache[structType] = info
	return info
}

// ListKeys returns the YAML keys of the struct type T, including those of its embedded structs.
func ListKeys[T any]() []string {
	return new(Decoder).getStructInfo(reflect.TypeFor[T]()).keys
}
