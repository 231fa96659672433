package dagfiles

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// keywordArg is a name and a Python expression.
type keywordArg struct{ name, value string }

// keywordArgs holds the keyword arguments of a call, or the entries of a dict.
type keywordArgs []keywordArg

// setArg adds an argument, or replaces the value of an existing one.
func (k *keywordArgs) setArg(name, value string) {
	if i := k.findIndex(name); i >= 0 {
		(*k)[i].value = value
	} else {
		*k = append(*k, keywordArg{name, value})
	}
}

func (k keywordArgs) findIndex(name string) int {
	return slices.IndexFunc(k, func(arg keywordArg) bool { return arg.name == name })
}

func (k keywordArgs) formatCall(function string, args ...string) string {
	for _, arg := range k {
		args = append(args, arg.name+"="+arg.value)
	}
	return formatBracketed(function+"(", ")", args...)
}

func (k keywordArgs) formatDict() string {
	entries := make([]string, len(k))
	for i, entry := range k {
		entries[i] = strconv.Quote(entry.name) + ": " + entry.value
	}
	return formatBracketed("{", "}", entries...)
}

// addMappingArgs adds the entries of the YAML mapping node, which may be nil, to args.
func (m *pythonModule) addMappingArgs(args *keywordArgs, node *yamlnode.Node) {
	if node == nil {
		return
	}
	existingCount := len(*args) // the keys of node are unique, so only existing arguments can be replaced
	for _, field := range node.Fields {
		arg := keywordArg{field.Key, m.formatArgument(field)}
		if i := (*args)[:existingCount].findIndex(field.Key); i >= 0 {
			(*args)[i] = arg
		} else {
			*args = append(*args, arg)
		}
	}
}

func (m *pythonModule) formatArgument(field yamlnode.Field) string {
	if desired.IsImportPathArgument(field) {
		return m.formatCallables(field.Value)
	}
	return m.formatNode(field.Value, formatString)
}

// addStructArgs adds the non-zero fields of a desired.DAGArgs or desired.TaskArgs value to args.
func (m *pythonModule) addStructArgs(args *keywordArgs, fields reflect.Value, zone schedule.Zone) {
	for field, value := range fields.Fields() {
		name := cmp.Or(field.Tag.Get("python"), field.Tag.Get("yaml"))
		switch {
		case value.IsZero() || name == "-":
		case field.Anonymous:
			m.addStructArgs(args, value, zone)
		default:
			args.setArg(name, m.formatField(reflect.Indirect(value), zone))
		}
	}
}

func (m *pythonModule) formatField(value reflect.Value, zone schedule.Zone) string {
	switch v := value.Interface().(type) {
	case string:
		return formatString(v)
	case int:
		return strconv.Itoa(v)
	case bool:
		return formatBool(v)
	case []string:
		return formatList(v, formatString)
	case desired.Callbacks:
		return formatList(v, m.formatCallables)
	case desired.Assets:
		return m.formatAssets(v)
	case time.Duration:
		return m.formatDuration(v)
	case desired.Date:
		return m.formatDate(v.In(zone))
	case desired.Value:
		return m.formatNode(v.Node, formatString)
	case desired.Schedule:
		return m.formatSchedule(v)
	case desired.DefaultArgs:
		return m.formatDefaultArgs(v, zone)
	}
	panic(fmt.Sprintf("format Python argument: unsupported type %s", value.Type()))
}

func (m *pythonModule) formatDefaultArgs(defaults desired.DefaultArgs, zone schedule.Zone) string {
	var args keywordArgs
	m.addStructArgs(&args, reflect.ValueOf(defaults), zone)
	m.addMappingArgs(&args, defaults.OperatorArgs.Node)
	return args.formatDict()
}

func (m *pythonModule) formatSchedule(spec desired.Schedule) string {
	switch {
	case spec.Cron != "":
		return formatString(spec.Cron)
	case spec.Interval > 0:
		return m.formatDuration(spec.Interval)
	case spec.Object.Node != nil:
		return m.formatAssets(spec.Object)
	}
	return "None"
}
