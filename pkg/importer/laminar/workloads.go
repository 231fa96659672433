package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// convertWorkloadTask converts a Nomad or Supervisor task, which expands to about
// twelve Airflow tasks in airflow-laminar, to one `run` task for each workload.
func (im *importer) convertWorkloadTask(dag *dagScope, id, kind string, record *convert.Record) []yamlnode.Field {
	record.IgnoreKeys("operator")
	config := record.ReadNonEmpty("cfg")
	if config == nil {
		record.ReportMissing("cfg")
		return nil
	}
	im.taskConfigs[config] = true
	var workloadIDs []*yamlnode.Node
	var host *yamlnode.Node
	if kind == "Nomad" {
		workloadIDs = append(workloadIDs, im.convertNomadJob(config, dag.timeZone))
	} else {
		record.WarnUnsupported(supervisorSocketReason, "port")
		if kind == "SupervisorSSH" {
			host = im.resolveProgramHost(record.ReadNonEmpty("host"), config)
			if host == nil {
				im.converter.Errors.Add(record.Node.Pos, "the task `%s` needs a `host`, as a Host or a query: damper cannot call a function or read a connection to find it", id)
			}
		}
		workloadIDs = im.convertPrograms(config, dag.id+"-"+id, host, dag.timeZone)
	}

	args := nodes.NewMap(record.Node.Pos)
	im.convertTaskArgs(record, args)
	if config.Has("check_timeout") {
		args = im.limitDuration(args, "execution_timeout", record.Node.Get("execution_timeout"), config.Get("check_timeout"))
	}
	if !args.Has("pool") && config.Has("pool") {
		nodes.SetField(args, "pool", im.convertTaskPool(config.Get("pool")))
	}
	if !args.Has("pool") && host != nil {
		if declaredHost := im.hostsByName[nodes.GetText(host)]; declaredHost != nil {
			nodes.SetField(args, "pool", cmp.Or(declaredHost.Get("pool").Get("name"), host))
		} else {
			im.converter.Warnings.Add(host.Pos, "the task `%s` no longer occupies a slot in the pool of the host that the query selects; set its `pool`", id)
		}
	}
	var tasks []yamlnode.Field
	for _, workloadID := range workloadIDs {
		key := id
		if len(workloadIDs) > 1 {
			key += "." + strings.TrimPrefix(nodes.GetText(workloadID), "program/")
		}
		tasks = append(tasks, yamlnode.Field{Key: key, Pos: record.Node.Pos, Value: applyDefaults(workloadID.Wrap("run"), args, false)})
	}
	dag.workloadCount += len(tasks)
	return tasks
}

// limitDuration returns settings with key set to limit, unless current, the unconverted value of key or nil, is shorter.
func (im *importer) limitDuration(settings *yamlnode.Node, key string, current, limit *yamlnode.Node) *yamlnode.Node {
	currentDuration, hasCurrent := parseDuration(current)
	limitDuration, _ := parseDuration(limit) // convertDuration reports an invalid value
	if hasCurrent && currentDuration < limitDuration {
		return settings
	}
	settings = nodes.OmitKeys(settings, key)
	nodes.SetField(settings, key, im.convertDuration(limit))
	return settings
}

// convertLifecycle converts the settings that airflow-nomad and airflow-supervisor pass to airflow-ha.
func (im *importer) convertLifecycle(record *convert.Record, timeZone *yamlnode.Node) *yamlnode.Node {
	record.IgnoreKeys("pool", "forward_logs", "log_chunk_size", "restart_on_retrigger")
	record.WarnUnsupported("`damper run` monitors the workload continuously", "check_interval", "command_timeout")
	checkTimeout := record.ReadValue("check_timeout") // convertWorkloadTask converts it for a workload that a task runs
	record.WarnUnsupported("`runtime` and `until` count from the workload's first start", "reference_date")
	record.WarnUnsupported("damper stores its files in its own directory", "working_dir", "path", "config_path")
	if nodes.IsTrue(record.ReadValue("restart_on_initial")) {
		record.WarnUnsupported("a task attaches to a workload that is still running", "restart_on_initial")
	}
	if nodes.IsFalse(record.ReadValue("stop_on_exit")) {
		record.WarnUnsupported("the workload stops at `runtime` or `until`", "stop_on_exit")
	}
	if nodes.IsTrue(record.ReadValue("purge_on_exit")) {
		record.WarnUnsupported("damper stops jobs without purging them", "purge_on_exit")
	}
	record.IgnoreKeys("cleanup") // applies to the files in working_dir

	lifecycle := nodes.NewMap(record.Node.Pos)
	im.setLifecycleLimits(lifecycle, record, timeZone)
	if nodes.GetText(lifecycle.Get("max_restarts")) == unlimitedRestarts {
		im.converter.Warnings.Add(record.Node.Pos, "unlimited restarts now happen inside one task, so no run fails and no alert is sent; to get alerts, set `max_restarts` to a number")
	}
	if checkTimeout != nil && !im.taskConfigs[record.Node] {
		im.converter.Warnings.Add(checkTimeout.Pos, "no task runs this workload, so `check_timeout` limits its `runtime`; reaching `runtime` is no failure")
		return im.limitDuration(lifecycle, "runtime", record.Node.Get("runtime"), checkTimeout)
	}
	return lifecycle
}

// convertNomadJob declares the job of an airflow-nomad configuration once, and returns its ID.
func (im *importer) convertNomadJob(config, timeZone *yamlnode.Node) *yamlnode.Node {
	record := im.newModel(config)
	spec := im.newModel(record.ReadValue("job"))
	name := spec.ReadRequired("id", "ID")
	if spec.ReadNonEmpty("namespace", "Namespace") != nil {
		name = nodes.NewString(name.Pos, nodes.GetText(spec.ReadRequired("namespace", "Namespace"))+"/"+nodes.GetText(name))
	}
	if !im.converted[config] {
		im.converted[config] = true
		job := nodes.NewBool(config.Pos, true).Wrap("on_demand")
		nodes.SetFieldIfNotEmpty(job, "lifecycle", im.convertLifecycle(record, timeZone))
		nodes.SetField(job, "spec", secretscan.MarkSecrets("spec", stripClassNames(spec.Node)))
		im.converter.DeclareObject("jobs", nodes.GetText(name), name.Pos, job)
		record.WarnUnreadFields()
	}
	return nodes.NewString(name.Pos, "job/"+nodes.GetText(name))
}
