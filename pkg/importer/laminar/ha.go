package laminar

import (
	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// isHighAvailability reports whether kind is one of the names of airflow-ha's sensor.
func isHighAvailability(kind string) bool {
	return kind == "HighAvailability" || kind == "HighAvailabilitySensor"
}

// convertHighAvailabilityTask converts a task of airflow-ha to a `python` task with a `lifecycle`.
func (im *importer) convertHighAvailabilityTask(dag *dagScope, id string, record *convert.Record) *yamlnode.Node {
	record.WarnUnsupported("to limit consecutive failures, set `repeat: true` and `max_restarts`", "maxfailures", "failurewindow")
	record.WarnUnsupported("pause the DAG in those windows with `during`", "downtime")
	record.WarnUnsupported("`runtime` and `until` count from the start of the first run", "reference_date")

	lifecycle := nodes.NewMap(record.Node.Pos)
	nodes.SetField(lifecycle, "poll_interval", im.convertDuration(record.ReadValue("poke_interval")))
	im.setLifecycleLimits(lifecycle, record, dag.timeZone)
	for _, result := range []string{"pass", "fail"} {
		triggerArgs := im.newModel(record.ReadValue(result + "_trigger_kwargs"))
		if conf := triggerArgs.ReadNonEmpty("conf"); conf != nil {
			nodes.SetField(lifecycle, result+"_conf", im.converter.ExtractTaskSecrets("conf", conf))
		}
		triggerArgs.WarnUnreadFields()
	}
	task := im.convertOperatorTask(dag.id+"_"+id, "Python", record)
	nodes.SetField(task, "lifecycle", lifecycle)
	if !task.Has("trigger_rule") {
		nodes.SetField(task, "trigger_rule", nodes.NewString(record.Node.Pos, "none_failed")) // airflow-ha's default
	}
	return task
}

// setLifecycleLimits converts the limits of airflow-ha, which airflow-nomad and airflow-supervisor also take.
func (im *importer) setLifecycleLimits(lifecycle *yamlnode.Node, record *convert.Record, timeZone *yamlnode.Node) {
	maxRestarts := record.ReadValue("maxretrigger")
	if maxRestarts == nil || nodes.GetText(maxRestarts) == "0" {
		maxRestarts = nodes.NewString(record.Node.Pos, unlimitedRestarts)
	}
	nodes.SetField(lifecycle, "max_restarts", maxRestarts)
	nodes.SetField(lifecycle, "runtime", im.convertDuration(record.ReadValue("runtime")))
	if endTime := record.ReadNonEmpty("endtime"); endTime != nil {
		nodes.SetField(lifecycle, "until", convertTimeOfDay(endTime))
		nodes.SetField(lifecycle, "timezone", timeZone)
	}
}

const unlimitedRestarts = "unlimited"
