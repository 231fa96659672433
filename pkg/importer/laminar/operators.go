package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// operatorPaths contains the import path of the operator for each task kind that is
// imported as a generic `operator` task. Airflow 3 still supports Airflow 2's paths.
var operatorPaths = map[string]string{
	"ShortCircuit":           "airflow.operators.python.ShortCircuitOperator",
	"BranchPython":           "airflow.operators.python.BranchPythonOperator",
	"PythonVirtualenv":       "airflow.operators.python.PythonVirtualenvOperator",
	"BranchPythonVirtualenv": "airflow.operators.python.BranchPythonVirtualenvOperator",
	"ExternalPython":         "airflow.operators.python.ExternalPythonOperator",
	"BranchExternalPython":   "airflow.operators.python.BranchExternalPythonOperator",
	"BranchDateTime":         "airflow.operators.datetime.BranchDateTimeOperator",
	"BranchDayOfWeek":        "airflow.operators.weekday.BranchDayOfWeekOperator",
	"TriggerDagRun":          "airflow.operators.trigger_dagrun.TriggerDagRunOperator",
	"LatestOnly":             "airflow.operators.latest_only.LatestOnlyOperator",
	"Email":                  "airflow.providers.smtp.operators.smtp.EmailOperator",
	"HITL":                   "airflow.providers.standard.operators.hitl.HITLOperator",
	"HITLBranch":             "airflow.providers.standard.operators.hitl.HITLBranchOperator",
	"HITLEntry":              "airflow.providers.standard.operators.hitl.HITLEntryOperator",
	"Approval":               "airflow.providers.standard.operators.hitl.ApprovalOperator",
	"ExternalTaskMarker":     "airflow.sensors.external_task.ExternalTaskMarker",
	"ExternalTaskSensor":     "airflow.sensors.external_task.ExternalTaskSensor",
	"BashSensor":             "airflow.sensors.bash.BashSensor",
	"DateTimeSensor":         "airflow.sensors.date_time.DateTimeSensor",
	"DateTimeSensorAsync":    "airflow.sensors.date_time.DateTimeSensorAsync",
	"DayOfWeekSensor":        "airflow.sensors.weekday.DayOfWeekSensor",
	"FileSensor":             "airflow.sensors.filesystem.FileSensor",
	"PythonSensor":           "airflow.sensors.python.PythonSensor",
	"TimeSensor":             "airflow.sensors.time_sensor.TimeSensor",
	"TimeDeltaSensor":        "airflow.sensors.time_delta.TimeDeltaSensor",
	"WaitSensor":             "airflow.providers.standard.sensors.time_delta.WaitSensor",
	"DagClean":               "airflow_pydantic.extras.common.clean.DagClean",
	"LibraryList":            "airflow_common.InstallLibraryOperator",
	"LibraryListSSH":         "airflow_common.InstallLibrarySSHOperator",
}

// resolveOperatorPath returns the import path of the operator class for a generic `operator` task.
func (im *importer) resolveOperatorPath(kind string, record *convert.Record) *yamlnode.Node {
	target := cmp.Or(record.ReadNonEmpty("operator"), record.Node.Get("_target_"))
	path := operatorPaths[kind]
	switch {
	case kind == nodes.GetText(record.Node.Get("operator")):
		return record.Node.Get("operator")
	case path == "" && strings.HasPrefix(nodes.GetText(target), "airflow_common."):
		path = "airflow_common." + kind
	case path == "":
		im.converter.Warnings.Add(target.Pos, "the class is imported unchanged as `operator`; if it is a Pydantic model, replace it with the Airflow operator that it represents")
		return nodes.NewString(target.Pos, strings.TrimSuffix(nodes.GetText(target), "Args"))
	}
	if module, _, _ := strings.Cut(path, "."); module != "airflow" {
		im.converter.Warnings.Add(target.Pos, "the task is imported as `operator`, so Airflow still needs the Python package %s", module)
	}
	return nodes.NewString(target.Pos, path)
}
