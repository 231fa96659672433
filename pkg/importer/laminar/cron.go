package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// convertCronJobs converts the configuration of airflow-cron.
func (im *importer) convertCronJobs(config *yamlnode.Node) {
	record := im.newModel(config)
	defer record.WarnUnreadFields()
	record.WarnUnsupported("damper writes no crontab", "path")
	if systemFlag := record.ReadValue("system"); nodes.IsTrue(systemFlag) {
		im.converter.Errors.Add(systemFlag.Pos, "Airflow cannot express the users of a system crontab")
	}
	task := im.newModel(record.ReadValue("task_args"))
	defer task.WarnUnreadFields()
	taskEnv := im.converter.NewRecord(task.ReadValue("env")).Node
	crontabEnv := im.converter.NewRecord(record.ReadValue("environment")).Node
	variables := applyDefaults(taskEnv, crontabEnv, false)
	dagArgs := im.convertDAGArgs(im.newModel(record.ReadValue("dag_args")), findTimeZone(im.dagDefaults))
	taskArgs := nodes.NewMap(task.Node.Pos)
	im.convertTaskArgs(task, taskArgs)
	copyFields(task, taskArgs, "cwd")
	entryDefaults := applyDefaults(nodes.OmitKeys(dagArgs, "schedule"), taskArgs, false)

	for _, field := range im.converter.ListFields(record.ReadValue("job")) {
		job := im.newModel(field.Value)
		job.WarnUnsupported("the task runs as the worker's user", "user")
		if nodes.IsFalse(job.ReadValue("enabled")) {
			im.converter.Warnings.Add(field.Pos, "`%s` is not imported: `enabled` is false", field.Key)
			continue
		}
		command := job.ReadNonEmpty("command")
		if command == nil {
			command = job.ReadRequired("command")
		}
		schedule := im.converter.ConvertCronSchedule(field.Pos, im.readCronExpression(job))
		entry := im.converter.BuildCronEntry(field.Key, schedule, im.converter.ConvertCronCommand(command), variables)
		im.converter.DeclareObject("cron", field.Key, field.Pos, applyDefaults(entry, entryDefaults, false))
		job.WarnUnreadFields()
	}
}

// readCronExpression returns a job's schedule, which is a string or a map of the five cron fields.
func (im *importer) readCronExpression(job *convert.Record) string {
	schedule := job.ReadValue("schedule")
	if schedule == nil || schedule.Kind != yamlnode.Map {
		return nodes.GetText(job.ReadRequired("schedule"))
	}
	record := im.newModel(schedule)
	defer record.WarnUnreadFields()
	var fields []string
	for _, key := range []string{"minute", "hour", "day_of_month", "month", "day_of_week"} {
		fields = append(fields, cmp.Or(nodes.GetText(record.ReadValue(key)), "*"))
	}
	return strings.Join(fields, " ")
}
