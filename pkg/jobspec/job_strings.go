package jobspec

import (
	"reflect"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// rewriteStrings replaces each string in job by the result of transform. A path consists of Go field names,
// map keys and indexes, such as .TaskGroups[0].Tasks[0].Config.args[1]. transform also observes each flag that is set, as "true".
func rewriteStrings(job *api.Job, transform func(path, text string) string) {
	rewriteValue(reflect.ValueOf(job), "", transform)
}

func rewriteValue(value reflect.Value, path string, transform func(path, text string) string) {
	// The content of a map or an interface is not addressable.
	rewriteCopy := func(original reflect.Value, path string) reflect.Value {
		addressableCopy := reflect.New(original.Type()).Elem()
		addressableCopy.Set(original)
		rewriteValue(addressableCopy, path, transform)
		return addressableCopy
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(transform(path, value.String()))
	case reflect.Bool:
		if value.Bool() {
			transform(path, "true")
		}
	case reflect.Pointer:
		rewriteValue(value.Elem(), path, transform)
	case reflect.Interface:
		if !value.IsNil() {
			value.Set(rewriteCopy(value.Elem(), path))
		}
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			if field.IsExported() {
				rewriteValue(fieldValue, path+"."+field.Name, transform)
			}
		}
	case reflect.Slice:
		for i := range value.Len() {
			rewriteValue(value.Index(i), formatItemPath(path, i), transform)
		}
	case reflect.Map:
		for _, key := range value.MapKeys() {
			value.SetMapIndex(key, rewriteCopy(value.MapIndex(key), path+"."+key.String()))
		}
	}
}

func formatItemPath(listPath string, index int) string {
	return listPath + "[" + strconv.Itoa(index) + "]"
}

// jobStrings contains the strings of a job, by their paths.
type jobStrings map[string]string

func collectStrings(job *api.Job) jobStrings {
	texts := jobStrings{}
	rewriteStrings(job, func(path, text string) string {
		texts[path] = text
		return text
	})
	return texts
}

// listItemPaths returns path if it is that of a string, and otherwise the paths of the items of the list at path.
func (j jobStrings) listItemPaths(path string) (itemPaths []string) {
	if _, isString := j[path]; isString {
		return []string{path}
	}
	for i := 0; ; i++ {
		itemPath := formatItemPath(path, i)
		if _, exists := j[itemPath]; !exists {
			return itemPaths
		}
		itemPaths = append(itemPaths, itemPath)
	}
}
