package laminar

import (
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// timetableModules contains the submodule of airflow.timetables that defines each supported class.
var timetableModules = map[string]string{
	"CronTriggerTimetable":         "trigger",
	"MultipleCronTriggerTimetable": "trigger",
	"DeltaTriggerTimetable":        "trigger",
	"EventsTimetable":              "events",
	"CronDataIntervalTimetable":    "interval",
	"DeltaDataIntervalTimetable":   "interval",
}

// convertSchedule tries to parse node as a duration first, as the Pydantic model does, so "01:10" means every 70 minutes.
func (im *importer) convertSchedule(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.Null || nodes.GetText(node) == "NOTSET" {
		return nodes.NewString(node.Pos, "none")
	}
	if _, ok := parseDuration(node); ok {
		return im.convertDuration(node)
	}
	if node.Kind != yamlnode.Map || getClassName(node) == "RelativeDelta" {
		return im.convertHydraObjects(node)
	}
	class := getClassName(node)
	if class == "" && node.Has("cron") {
		class = "CronTriggerTimetable"
	} else if class == "" && node.Has("crons") {
		class = "MultipleCronTriggerTimetable"
	}
	if timetableModules[class] == "" {
		im.converter.Warnings.Add(node.Pos, "the timetable is not imported, so the DAG has no schedule; set one with `$call`")
		return nodes.NewString(node.Pos, "none")
	}
	timetable := newPythonCall(node.Pos, "airflow.timetables."+timetableModules[class]+"."+class)
	record := im.newModel(node)
	nodes.SetField(timetable, "$args", record.ReadValue("crons"))
	for _, field := range record.ListUnreadFields() {
		nodes.SetField(timetable, field.Key, im.convertPythonArgument(field.Key, field.Value))
	}
	if node.Has("cron") && !node.Has("timezone") {
		nodes.SetField(timetable, "timezone", nodes.NewString(node.Pos, "UTC"))
	}
	return timetable
}
