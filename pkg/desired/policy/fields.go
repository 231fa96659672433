package policy

import (
	"maps"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// fieldSet lists the keys that a map may have, with the fieldSet of each key's value, or of
// its items if it is a list. A nil fieldSet permits any content, and the key * stands for any key.
type fieldSet map[string]fieldSet

// newFieldSet returns the union of others and the space-separated keys, whose values may have any content.
func newFieldSet(keys string, others ...fieldSet) fieldSet {
	fields := fieldSet{}
	for key := range strings.FieldsSeq(keys) {
		fields[key] = nil
	}
	for _, other := range others {
		maps.Copy(fields, other)
	}
	return fields
}

func (f fieldSet) hasKey(key string) bool {
	_, exists := f[key]
	return exists
}

// permittedFields has every section that a confined file may add to, with the fields of its entries. Anything else is refused.
//
// Add a field here only if it affects nothing but its own object, or together with a check in CheckState.
var permittedFields = buildPermittedFields()

func buildPermittedFields() fieldSet {
	origin := newFieldSet("drift protect")
	window := newFieldSet("from until timezone")
	slots := fieldSet{"slots": newFieldSet("job group per_allocation")}
	allocations := fieldSet{"allocations": {"*": newFieldSet("min max pool queue per_allocation scale_down_delay drains_on_stop")}}
	host := fieldSet{"host": newFieldSet("name queue os tag")}
	workload := newFieldSet("on_demand params", origin, fieldSet{"lifecycle": newFieldSet("max_restarts backoff repeat runtime until timezone")})

	commonArgs := newFieldSet("start_date end_date doc_md params on_failure on_success")
	taskArgs := newFieldSet(`owner task_display_name pool pool_slots queue priority_weight weight_rule retries retry_delay
		retry_exponential_backoff max_retry_delay execution_timeout trigger_rule depends_on_past wait_for_downstream
		max_active_tis_per_dag max_active_tis_per_dagrun email email_on_failure email_on_retry do_xcom_push multiple_outputs
		run_as_user executor_config inlets outlets on_retry on_execute on_skipped jinja`, commonArgs)
	defaultArgs := fieldSet{"default_args": newFieldSet("* operator_args", taskArgs)} // any other key is an operator's argument
	dagArgs := newFieldSet(`description dag_display_name schedule timezone catchup tags max_active_runs max_active_tasks
		max_consecutive_failed_dag_runs dagrun_timeout is_paused_upon_creation template_searchpath dag_args`, commonArgs, defaultArgs)
	task := newFieldSet(`bash python ssh run empty operator after template args operator_args env cwd skip_on_exit_code
		fan_out connection with expand`, taskArgs, host, defaultArgs, fieldSet{"lifecycle": newFieldSet("poll_interval pass_conf fail_conf", workload["lifecycle"])})
	task["group"] = fieldSet{"*": task}

	return fieldSet{
		"values":         nil,
		"dag_templates":  dagArgs,
		"task_templates": task,
		"pools":          newFieldSet("description include_deferred team", origin, slots, fieldSet{"during": newFieldSet("", window, slots)}),
		"variables":      newFieldSet("value file description secret allow_plaintext renamed_from team", origin),
		"connections":    newFieldSet("uri type host port schema login password extra description allow_plaintext team", origin),
		"dags":           newFieldSet("paused template", origin, dagArgs, fieldSet{"during": newFieldSet("paused", window), "tasks": {"*": task}}),
		"cron":           newFieldSet("command env cwd paused template", origin, dagArgs, taskArgs),
		"hosts": newFieldSet("size os queues tags ssh_port username key_file password known_hosts connection address ports", origin,
			fieldSet{"pool": newFieldSet("name description include_deferred")}),
		"roles":    newFieldSet("permissions", origin),
		"users":    newFieldSet("email roles password first_name last_name", origin),
		"jobs":     newFieldSet("file vars spec", workload, allocations, fieldSet{"during": newFieldSet("", window, allocations)}),
		"programs": newFieldSet("command directory env user start_time stop_signal stop_timeout log_size_mb log_backups exit_codes", workload, host),
	}
}

// checkFields refuses each key in node that fields does not list.
func (s scope) checkFields(node *yamlnode.Node, fields fieldSet) {
	if fields == nil || len(s.rules) == 0 {
		return
	}
	for _, item := range node.Items {
		s.checkFields(item, fields)
	}
	for _, field := range node.Fields {
		switch {
		case fields.hasKey("*"):
			s.checkFields(field.Value, fields["*"])
		case fields.hasKey(field.Key):
			s.checkFields(field.Value, fields[field.Key])
		default:
			s.withPos(field.Pos).addViolations("a confined file cannot set `%s`", field.Key)
		}
	}
}
