package desired

import (
	"time"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// The suffixes of the IDs of the two tasks that follow a task with a `lifecycle`.
const (
	RetriggerTaskSuffix = "-retrigger"
	DoneTaskSuffix      = "-done"
)

// TaskLifecycle makes the result of a `python` task decide whether to poll again, to stop, or to trigger the next DAG run.
type TaskLifecycle struct {
	// PollInterval is the delay before the next call, after the action `continue`. The default is 1m.
	PollInterval time.Duration `yaml:"poll_interval"`
	// PassConf is added to the conf of the run that a "pass" result triggers. It is a map, or a template that yields JSON.
	PassConf Value `yaml:"pass_conf"`
	// FailConf is added to the conf of the run that a "fail" result triggers. It is a map, or a template that yields JSON.
	FailConf  Value `yaml:"fail_conf"`
	Lifecycle `yaml:",inline"`
}

// DecodeNode decodes a lifecycle. Restarts are unlimited by default, because the function requests each one.
func (l *TaskLifecycle) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	l.MaxRestarts = Unlimited
	decoder.DecodeFields(node, l)
	for _, conf := range []Value{l.PassConf, l.FailConf} {
		if conf.Node != nil && conf.Node.Kind != yamlnode.String && !conf.isPlainMap() {
			decoder.Errorf(conf.Node.Pos, "expected a map, or a template that yields a JSON object; found %s", conf.Node.Kind)
		}
	}
}

// Clock returns the hour, minute and second of t.
func (t TimeOfDay) Clock() (hour, minute, second int) { return t.parsedTime.Clock() }
