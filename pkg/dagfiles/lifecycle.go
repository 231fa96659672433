package dagfiles

import (
	"fmt"
	"strconv"

	"github.com/damper-ctl/damper/pkg/desired"
)

// addLifecycleArgs adds the arguments of LifecycleSensor to args.
func (m *pythonModule) addLifecycleArgs(args *keywordArgs, lifecycle *desired.TaskLifecycle) {
	var limits keywordArgs
	if lifecycle.MaxRestarts != desired.Unlimited {
		limits.setArg("max_restarts", strconv.Itoa(int(lifecycle.MaxRestarts)))
	}
	if lifecycle.Repeat {
		limits.setArg("repeat", "True")
	}
	if lifecycle.Backoff > 0 {
		limits.setArg("backoff", m.formatDuration(lifecycle.Backoff))
	}
	if lifecycle.Runtime > 0 {
		limits.setArg("runtime", m.formatDuration(lifecycle.Runtime))
	}
	if lifecycle.Until != nil {
		hour, minute, second := lifecycle.Until.Clock()
		limits.setArg("until", fmt.Sprintf("%s(%d, %d, %d)", m.addImport("datetime.time"), hour, minute, second))
		limits.setArg("timezone", formatString(lifecycle.Timezone.Location().String()))
	}
	args.setArg("lifecycle", limits.formatCall("Lifecycle"))
	if lifecycle.PollInterval > 0 {
		args.setArg("poke_interval", m.formatDuration(lifecycle.PollInterval))
	}
}

// formatRetriggerTasks returns the statements that create the two tasks after the sensor of step. Airflow derives the
// state of a DAG run from its leaf tasks, so without the second task a successful retrigger would hide a failed sensor.
func (r *dagRenderer) formatRetriggerTasks(step *desired.Step) string {
	sensor := r.variablesByID[step.ID]
	retrigger := r.module.allocateName(step.ID + desired.RetriggerTaskSuffix)
	retriggerArgs := append(r.buildIdentityArgs(step.ID+desired.RetriggerTaskSuffix, step.GroupID), keywordArgs{
		{"trigger_dag_id", "dag.dag_id"},
		{"sensor_id", sensor + ".task_id"},
		{"lifecycle", sensor + ".lifecycle"},
		{"trigger_rule", `"all_done"`},
	}...)
	if conf := step.Lifecycle.PassConf.Node; conf != nil {
		retriggerArgs.setArg("pass_conf", r.module.formatNode(conf, newTextFormatter(step)))
	}
	if conf := step.Lifecycle.FailConf.Node; conf != nil {
		retriggerArgs.setArg("fail_conf", r.module.formatNode(conf, newTextFormatter(step)))
	}
	done := r.module.allocateName(step.ID + desired.DoneTaskSuffix)
	doneArgs := r.buildIdentityArgs(step.ID+desired.DoneTaskSuffix, step.GroupID)
	doneArgs.setArg("trigger_rule", `"none_failed_min_one_success"`)
	doneClass := r.module.addImport(emptyOperator)
	return formatAssignment(retrigger, "RetriggerOperator", retriggerArgs.formatCall("RetriggerOperator")) +
		formatAssignment(done, doneClass, doneArgs.formatCall(doneClass)) +
		fmt.Sprintf("%[1]s >> %[2]s\n[%[1]s, %[2]s] >> %[3]s\n", sensor, retrigger, done)
}
