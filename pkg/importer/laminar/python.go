package laminar

import (
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// newPythonCall returns the map that damper renders as a call of a Python function.
func newPythonCall(pos yamlnode.Pos, function string) *yamlnode.Node {
	return nodes.NewString(pos, function).Wrap("$call")
}

// convertPythonArgument converts an argument of an operator or timetable. The Pydantic
// models coerce a value by the argument's declared type; here the type is inferred from key.
func (im *importer) convertPythonArgument(key string, node *yamlnode.Node) *yamlnode.Node {
	if (key == "delta" || key == "interval") && node.Kind == yamlnode.Map && !node.Has("_target_") {
		return convertRelativeDelta(node)
	}
	switch key {
	case "delta", "interval", "execution_delta", "max_wait", "poke_interval", "poll_interval", "timeout", "time_to_wait":
		needsTimedelta := node.Kind != yamlnode.Number || strings.HasSuffix(key, "delta") || key == "interval"
		if duration, ok := parseDuration(node); ok && needsTimedelta {
			timedelta := newPythonCall(node.Pos, "datetime.timedelta")
			nodes.SetField(timedelta, "seconds", yamlnode.NewScalar(node.Pos, strconv.FormatFloat(duration.Seconds(), 'f', -1, 64)))
			return timedelta
		}
	case "target_time", "target_lower", "target_upper":
		if node.IsScalar() && convert.UsesJinja(node) {
			return node
		}
		return newPendulumParseCall(convertTimeOfDay(node))
	case "event_dates":
		return node.Rewrite(func(_ string, date *yamlnode.Node) *yamlnode.Node { return newPendulumParseCall(date) })
	case "output_processor", "execution_date_fn":
		return node.Wrap("$import")
	case "bash_command", "command":
		return im.convertBashCommands(node)
	}
	return im.convertHydraObjects(node)
}

// newPendulumParseCall returns the call that parses node, a date or a time of day.
func newPendulumParseCall(node *yamlnode.Node) *yamlnode.Node {
	date, zone := splitDate(node)
	call := newPythonCall(node.Pos, "pendulum.parse")
	nodes.SetField(call, "text", date)
	nodes.SetField(call, "tz", zone)
	if !strings.Contains(nodes.GetText(date), "-") {
		nodes.SetField(call, "exact", nodes.NewBool(node.Pos, true))
	}
	return call
}

// convertRelativeDelta converts airflow-pydantic's RelativeDelta to the class of dateutil, which Airflow depends on.
func convertRelativeDelta(node *yamlnode.Node) *yamlnode.Node {
	call := newPythonCall(node.Pos, "dateutil.relativedelta.relativedelta")
	for _, field := range nodes.OmitKeys(node, hydraKeys...).Fields {
		if field.Key == "weekday" && field.Value.Kind == yamlnode.Map {
			weekday := newPythonCall(field.Pos, "dateutil.relativedelta.weekday")
			weekday.Fields = append(weekday.Fields, nodes.OmitKeys(field.Value, hydraKeys...).Fields...)
			field.Value = weekday
		}
		if field.Value.Kind != yamlnode.Null {
			call.Fields = append(call.Fields, field)
		}
	}
	return call
}

// convertHydraObjects replaces each map that Hydra would instantiate with a Python call.
func (im *importer) convertHydraObjects(node *yamlnode.Node) *yamlnode.Node {
	if !node.Has("_target_") {
		return node.Rewrite(func(_ string, child *yamlnode.Node) *yamlnode.Node { return im.convertHydraObjects(child) })
	}
	target := nodes.GetText(node.Get("_target_"))
	if module, _, _ := strings.Cut(target, "."); strings.HasPrefix(module, "airflow_") {
		if getClassName(node) == "RelativeDelta" {
			return convertRelativeDelta(node)
		}
		im.converter.Warnings.Add(node.Pos, "`%s` is imported as `$call`, so Airflow still needs the Python package %s", target, module)
	}
	record := im.newModel(node)
	record.WarnUnsupported("damper calls the function immediately", "_partial_")
	call := node.Get("_target_").Wrap("$call")
	if positionalArgs := record.ReadNonEmpty("_args_"); positionalArgs != nil {
		nodes.SetField(call, "$args", im.convertHydraObjects(positionalArgs))
	}
	for _, field := range record.ListUnreadFields() {
		field.Value = im.convertHydraObjects(field.Value)
		call.Fields = append(call.Fields, field)
	}
	return call
}
