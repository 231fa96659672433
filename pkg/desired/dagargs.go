package desired

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// The fields of the types in this file are Airflow arguments, and are rendered
// in declaration order if they are set. The `python` tag holds Airflow's name if
// it differs from the YAML key, or "-" for a field that is not an argument.

// DAGArgs are the arguments of a generated DAG, or the settings of a hand-written one.
type DAGArgs struct {
	// Description is a one-line description of the DAG.
	Description string `yaml:"description"`
	// DisplayName replaces the DAG ID in Airflow's UI.
	DisplayName string `yaml:"dag_display_name"`
	// Schedule specifies when the DAG runs. The default is none.
	Schedule Schedule `yaml:"schedule"`
	// Timezone is the time zone of the schedule and the dates, such as Europe/Berlin. The default is UTC.
	Timezone   schedule.Zone `yaml:"timezone" python:"-"`
	CommonArgs `yaml:",inline"`
	// Catchup runs every interval since start_date. The default is false.
	Catchup *bool `yaml:"catchup"`
	// Tags group DAGs in Airflow's UI, in pause rules and in alerts.
	Tags []string `yaml:"tags"`
	// MaxActiveRuns limits the number of concurrent runs.
	MaxActiveRuns *int `yaml:"max_active_runs"`
	// MaxActiveTasks limits the number of concurrent tasks.
	MaxActiveTasks *int `yaml:"max_active_tasks"`
	// MaxConsecutiveFailures is the number of consecutive failed runs after which the scheduler pauses the DAG.
	MaxConsecutiveFailures *int `yaml:"max_consecutive_failed_dag_runs"`
	// RunTimeout is the timeout of one DAG run.
	RunTimeout *time.Duration `yaml:"dagrun_timeout"`
	// PausedUponCreation is the DAG's pause state when Airflow first parses it.
	PausedUponCreation *bool `yaml:"is_paused_upon_creation"`
	// TemplateSearchPath lists the directories that contain operators' template files.
	TemplateSearchPath []string `yaml:"template_searchpath"`
	// DefaultArgs are the default arguments of the DAG's tasks.
	DefaultArgs DefaultArgs `yaml:"default_args"`
	// ExtraArgs are further arguments of DAG().
	ExtraArgs Value `yaml:"dag_args" python:"-"`

	sourceBytes int `python:"-"` // expanded size of the YAML; set only for defaults and templates
}

// CommonArgs are the arguments that both DAGs and tasks accept.
type CommonArgs struct {
	// StartDate is the first date to schedule.
	StartDate *Date `yaml:"start_date"`
	// EndDate is the last date to schedule.
	EndDate *Date `yaml:"end_date"`
	// Doc is Markdown documentation for Airflow's UI.
	Doc string `yaml:"doc_md"`
	// Params are template parameters, which a manual run may override.
	Params Value `yaml:"params"`
	// OnFailure lists the callbacks for a failure, after all retries are exhausted.
	OnFailure Callbacks `yaml:"on_failure" python:"on_failure_callback"`
	// OnSuccess lists the callbacks for a success.
	OnSuccess Callbacks `yaml:"on_success" python:"on_success_callback"`
}

// TaskArgs are the arguments that every task type accepts.
type TaskArgs struct {
	TaskOnlyArgs `yaml:",inline"`
	CommonArgs   `yaml:",inline"`
}

// TaskOnlyArgs are the arguments that tasks accept and DAGs do not.
type TaskOnlyArgs struct {
	// Owner is the task's owner in Airflow's UI.
	Owner string `yaml:"owner"`
	// TaskDisplayName replaces the task ID in Airflow's UI.
	TaskDisplayName string `yaml:"task_display_name"`
	// Pool is the pool whose slots the task occupies. For a task on a host, the default is the host's pool.
	Pool string `yaml:"pool"`
	// PoolSlots is the number of slots that the task occupies.
	PoolSlots *int `yaml:"pool_slots"`
	// Queue is the executor's queue.
	Queue string `yaml:"queue"`
	// PriorityWeight orders the tasks that wait for slots.
	PriorityWeight *int `yaml:"priority_weight"`
	// WeightRule is downstream, upstream, absolute, or a strategy's import path.
	WeightRule string `yaml:"weight_rule"`
	// Retries is the maximum number of retries of a failed task.
	Retries *int `yaml:"retries"`
	// RetryDelay is the delay before a retry.
	RetryDelay *time.Duration `yaml:"retry_delay"`
	// RetryBackoff doubles the delay after each retry.
	RetryBackoff *bool `yaml:"retry_exponential_backoff"`
	// MaxRetryDelay is the maximum delay before a retry.
	MaxRetryDelay *time.Duration `yaml:"max_retry_delay"`
	// Timeout is the timeout of one attempt.
	Timeout *time.Duration `yaml:"execution_timeout"`
	// TriggerRule specifies which states of the upstream tasks allow this task to run.
	TriggerRule string `yaml:"trigger_rule"`
	// DependsOnPast requires this task to have succeeded in the previous run.
	DependsOnPast *bool `yaml:"depends_on_past"`
	// WaitForDownstream also waits for this task's direct downstream tasks in the previous run.
	WaitForDownstream *bool `yaml:"wait_for_downstream"`
	// MaxActivePerDAG limits this task's concurrent instances across all runs.
	MaxActivePerDAG *int `yaml:"max_active_tis_per_dag"`
	// MaxActivePerRun limits this task's concurrent instances within one run.
	MaxActivePerRun *int `yaml:"max_active_tis_per_dagrun"`
	// Email lists the recipients of Airflow's email notifications.
	Email []string `yaml:"email"`
	// EmailOnFailure sends an email on failure.
	EmailOnFailure *bool `yaml:"email_on_failure"`
	// EmailOnRetry sends an email on a retry.
	EmailOnRetry *bool `yaml:"email_on_retry"`
	// XComPush stores the task's result as an XCom.
	XComPush *bool `yaml:"do_xcom_push"`
	// MultipleOutputs stores each key of the result as a separate XCom.
	MultipleOutputs *bool `yaml:"multiple_outputs"`
	// RunAsUser is the Unix account to run as.
	RunAsUser string `yaml:"run_as_user"`
	// ExecutorConfig is passed to the executor.
	ExecutorConfig Value `yaml:"executor_config"`
	// Inlets lists the assets that the task reads, each as a URI.
	Inlets Assets `yaml:"inlets"`
	// Outlets lists the assets that the task updates, each as a URI.
	Outlets Assets `yaml:"outlets"`
	// OnRetry lists the callbacks that run before a retry.
	OnRetry Callbacks `yaml:"on_retry" python:"on_retry_callback"`
	// OnExecute lists the callbacks that run when the task starts.
	OnExecute Callbacks `yaml:"on_execute" python:"on_execute_callback"`
	// OnSkipped lists the callbacks that run when the task skips itself.
	OnSkipped Callbacks `yaml:"on_skipped" python:"on_skipped_callback"`
	// Jinja enables or disables templating for all of the task's strings. By default, only a string that uses one of Airflow's template variables is a template.
	Jinja *bool `yaml:"jinja" python:"-"`
}

// DecodeNode decodes and validates `dag_defaults` or a DAG template.
func (a *DAGArgs) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	decodeAirflowArgs(decoder, node, a)
	a.sourceBytes = node.ExpandedSize()
}

var (
	// keyByAirflowName maps names that are common in Airflow to damper's equivalent keys, for suggestions.
	keyByAirflowName = map[string]string{
		"bash_command": "bash", "python_callable": "python", "op_kwargs": "args", "op_args": "args", "ssh_conn_id": "connection",
		"dependencies": "after", "depends_on": "after", "upstream": "after", "schedule_interval": "schedule", "environment": "env",
		"on_failure_callback": "on_failure", "on_success_callback": "on_success", "on_retry_callback": "on_retry",
		"on_execute_callback": "on_execute", "on_skipped_callback": "on_skipped",
	}
	minimumByKey = map[string]int{
		"retries": 0, "pool_slots": 1, "max_active_runs": 1, "max_active_tasks": 1,
		"max_consecutive_failed_dag_runs": 0, "max_active_tis_per_dag": 1, "max_active_tis_per_dagrun": 1,
	}
	allowedValuesByKey = map[string][]string{
		"weight_rule": {"downstream", "upstream", "absolute"},
		"trigger_rule": strings.Fields(`all_success all_failed all_done all_skipped all_done_min_one_success all_done_setup_success
			one_success one_failed one_done none_failed none_skipped none_failed_min_one_success always`),
	}
)

const maxTagLength = 100

// decodeAirflowArgs decodes a struct that embeds Airflow arguments, and reports whether
// it is valid. It rejects values that Airflow would reject only when it parses the DAG file.
func decodeAirflowArgs[T any](decoder *yamlnode.Decoder, node *yamlnode.Node, target *T) bool {
	priorErrorCount := len(decoder.Errors)
	for _, field := range node.Fields {
		if suggestedKey := keyByAirflowName[field.Key]; suggestedKey != "" {
			decoder.Errorf(field.Pos, "unknown key `%s`; did you mean `%s`?", field.Key, suggestedKey)
		}
	}
	if len(decoder.Errors) > priorErrorCount {
		node = node.Without(func(key string) bool { return keyByAirflowName[key] != "" })
	}
	if !decoder.DecodeFields(node, target) {
		return false
	}
	for _, field := range node.Fields {
		if field.Value.Kind != yamlnode.Null {
			validateAirflowArg(decoder, field)
		}
	}
	return len(decoder.Errors) == priorErrorCount
}

func validateAirflowArg(decoder *yamlnode.Decoder, field yamlnode.Field) {
	text := field.Value.Text.String()
	minimum, hasMinimum := minimumByKey[field.Key]
	allowedValues := allowedValuesByKey[field.Key]
	switch {
	case !slices.Contains(keysWithOutputs, field.Key) && len(ListOutputs(field.Value)) > 0:
		decoder.Errorf(field.Value.Pos, "`%s` is valid only in a task's `args`, `operator_args`, `env`, `with` and `expand`", OutputKey)
	case field.Key == "dag_args":
		validateExtraDAGArgs(decoder, field.Value)
	case hasMinimum:
		var number int32
		decoder.Decode(field.Value, &number)
		if int(number) < minimum {
			decoder.Errorf(field.Value.Pos, "`%s` must be at least %d", field.Key, minimum)
		}
	case field.Key == "weight_rule" && strings.Contains(text, "."): // the import path of a custom strategy
	case allowedValues != nil && !slices.Contains(allowedValues, text):
		decoder.Errorf(field.Value.Pos, "Airflow has no such `%s`%s", field.Key, textutil.FormatSuggestion(text, allowedValues))
	case (field.Key == "params" || field.Key == "executor_config") && field.Value.Kind != yamlnode.Map:
		decoder.Errorf(field.Value.Pos, "`%s` must be a map", field.Key)
	case field.Key == "tags":
		for _, tag := range append([]*yamlnode.Node{field.Value}, field.Value.Items...) {
			if utf8.RuneCountInString(tag.Text.String()) > maxTagLength {
				decoder.Errorf(tag.Pos, "the tag is longer than Airflow's limit of %d characters", maxTagLength)
			}
		}
	}
}
