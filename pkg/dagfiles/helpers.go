package dagfiles

import (
	"embed"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
)

//go:embed python/*.py
var pythonSources embed.FS

func readPythonSource(fileName string) string {
	source, err := pythonSources.ReadFile("python/" + fileName)
	if err != nil {
		panic(err) // the files are embedded, and their names are constants
	}
	return string(source)
}

// pythonHelper is Python code that is copied into each DAG file that needs it, so that Airflow needs no package of damper's.
type pythonHelper struct {
	fileName string
	// definedNames are the helper's functions and classes.
	definedNames []string
	// imports are modules, or import paths of objects, each optionally followed by " as NAME".
	imports  []string
	requires *pythonHelper
}

var (
	commandHelper = &pythonHelper{
		fileName:     "command.py",
		definedNames: []string{"format_text", "TextTemplates"},
		imports:      []string{"json", "collections.abc.Collection"},
	}
	bashCommandHelper = &pythonHelper{
		fileName:     "bash_command.py",
		definedNames: []string{"BashCommandOperator"},
		imports:      []string{bashOperator},
		requires:     commandHelper,
	}
	sshCommandHelper = &pythonHelper{
		fileName:     "ssh_command.py",
		definedNames: []string{"SSHCommandOperator"},
		imports:      []string{"shlex", sshOperator},
		requires:     commandHelper,
	}
	pythonTaskHelper = &pythonHelper{
		fileName:     "python_task.py",
		definedNames: []string{"create_python_task"},
		imports:      []string{pythonOperator},
	}
	mappedPythonTaskHelper = &pythonHelper{
		fileName:     "mapped_python_task.py",
		definedNames: []string{"create_mapped_python_task"},
		imports:      []string{"inspect", taskDecorator + " as task_decorator"},
	}
	lifecycleHelper = &pythonHelper{
		fileName:     "lifecycle.py",
		definedNames: []string{"LifecycleSensor", "RetriggerOperator", "Lifecycle"},
		imports: []string{
			"inspect", "json", "pendulum", "datetime.time", "datetime.timedelta", "hashlib.sha256", "time.sleep", "typing.NamedTuple", sensorClass, triggerOperator,
			"airflow.exceptions.AirflowFailException", "airflow.exceptions.AirflowSensorTimeout", "airflow.exceptions.AirflowSkipException",
		},
	}
	cronDAGHelper = &pythonHelper{
		fileName:     "cron_dag.py",
		definedNames: []string{"Airflow2CronDAG"},
		imports:      []string{"pendulum", dagClass},
	}
)

// getEntryPoint returns the function or class that generated code calls.
func (h *pythonHelper) getEntryPoint() string { return h.definedNames[0] }

// helperBuiltins are the builtins that the helpers use. A task's variable must not shadow them.
var helperBuiltins = strings.Fields("any bool dict getattr hasattr id int isinstance len list max min next str super tuple ValueError")

// addHelper adds helper to the module. It must precede the other imports and the variables, because the helper's
// source refers to its imports by fixed names.
func (m *pythonModule) addHelper(helper *pythonHelper) {
	if helper == nil || m.hasHelper[helper] {
		return
	}
	m.hasHelper[helper] = true
	m.addHelper(helper.requires)
	m.reserveNames(helperBuiltins...)
	m.reserveNames(helper.definedNames...)
	m.addImport(anyType)
	for _, spec := range helper.imports {
		if path, alias, hasAlias := strings.Cut(spec, " as "); hasAlias {
			m.localNames[desired.ImportPath(path)] = m.allocateName(alias)
		} else {
			m.addImport(desired.ImportPath(path))
		}
	}
	m.definitions = append(m.definitions, readPythonSource(helper.fileName))
}
