package dagfiles

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
)

const (
	dagClass        = "airflow.sdk.DAG"
	assetClass      = "airflow.sdk.Asset"
	groupClass      = "airflow.sdk.TaskGroup"
	sensorClass     = "airflow.sdk.bases.sensor.BaseSensorOperator"
	taskDecorator   = "airflow.sdk.task"
	bashOperator    = "airflow.providers.standard.operators.bash.BashOperator"
	emptyOperator   = "airflow.providers.standard.operators.empty.EmptyOperator"
	pythonOperator  = "airflow.providers.standard.operators.python.PythonOperator"
	triggerOperator = "airflow.providers.standard.operators.trigger_dagrun.TriggerDagRunOperator"
	sshOperator     = "airflow.providers.ssh.operators.ssh.SSHOperator"
	anyType         = "typing.Any"
)

// airflow2Paths maps the import paths that Airflow 3 introduced to their equivalents in Airflow 2.
var airflow2Paths = map[desired.ImportPath]desired.ImportPath{
	dagClass:        "airflow.DAG",
	assetClass:      "airflow.datasets.Dataset",
	groupClass:      "airflow.utils.task_group.TaskGroup",
	sensorClass:     "airflow.sensors.base.BaseSensorOperator",
	taskDecorator:   "airflow.decorators.task",
	bashOperator:    "airflow.operators.bash.BashOperator",
	emptyOperator:   "airflow.operators.empty.EmptyOperator",
	pythonOperator:  "airflow.operators.python.PythonOperator",
	triggerOperator: "airflow.operators.trigger_dagrun.TriggerDagRunOperator",
}

// basicModules are the modules whose imports precede Airflow's.
var basicModules = strings.Fields("collections.abc datetime hashlib pendulum time typing")

// pythonModule is the symbol table of one Python file. It gives each import and variable a unique name.
type pythonModule struct {
	localNames map[desired.ImportPath]string
	nameCounts map[string]int // the number of requests for each name
	hasHelper  map[*pythonHelper]bool
	// definitions are the functions and classes that precede the DAG.
	definitions []string
	// outputVariables maps the name in each `$output` of the task being rendered to the variable of that task.
	outputVariables map[string]string
}

func newPythonModule(reservedNames ...string) *pythonModule {
	m := &pythonModule{localNames: map[desired.ImportPath]string{}, nameCounts: map[string]int{}, hasHelper: map[*pythonHelper]bool{}}
	m.reserveNames(reservedNames...)
	return m
}

func (m *pythonModule) reserveNames(names ...string) {
	for _, name := range names {
		m.nameCounts[name] = max(m.nameCounts[name], 1)
	}
}

var nonIdentifierPattern = regexp.MustCompile(`\W`)

// allocateName returns an unused Python identifier derived from text.
func (m *pythonModule) allocateName(text string) string {
	name := nonIdentifierPattern.ReplaceAllString(text, "_")
	if !desired.IsPythonName(name) || strings.HasPrefix(name, "__") {
		name = "task_" + name
	}
	m.nameCounts[name]++
	if m.nameCounts[name] > 1 {
		return m.allocateName(fmt.Sprintf("%s_%d", name, m.nameCounts[name]))
	}
	return name
}

// splitImportPath returns an empty moduleName for the path of a top-level module.
func splitImportPath(path desired.ImportPath) (moduleName, name string) {
	moduleName, name, hasModule := strings.CutLast(string(path), ".")
	if !hasModule {
		return "", string(path)
	}
	return moduleName, name
}

// addImport registers an import of path, and returns its local name.
func (m *pythonModule) addImport(path desired.ImportPath) string {
	if m.localNames[path] == "" {
		_, name := splitImportPath(path)
		m.localNames[path] = m.allocateName(name)
	}
	return m.localNames[path]
}

func formatImport(path desired.ImportPath, localName string) string {
	moduleName, name := splitImportPath(path)
	if localName != name {
		name += " as " + localName
	}
	if moduleName == "" {
		return "import " + name + "\n"
	}
	return "from " + moduleName + " import " + name + "\n"
}

func (m *pythonModule) formatImports() string {
	var moduleImports, basicImports, airflow3Imports, airflow2Imports, otherImports strings.Builder
	for _, path := range slices.Sorted(maps.Keys(m.localNames)) {
		moduleName, _ := splitImportPath(path)
		statement := formatImport(path, m.localNames[path])
		switch {
		case airflow2Paths[path] != "":
			airflow3Imports.WriteString("    " + statement)
			airflow2Imports.WriteString("    " + formatImport(airflow2Paths[path], m.localNames[path]))
		case moduleName == "":
			moduleImports.WriteString(statement)
		case slices.Contains(basicModules, moduleName):
			basicImports.WriteString(statement)
		default:
			otherImports.WriteString(statement)
		}
	}
	versionedImports := ""
	if airflow3Imports.Len() > 0 {
		versionedImports = "try:  # Airflow 3\n" + airflow3Imports.String() + "except ImportError:  # Airflow 2\n" + airflow2Imports.String()
	}
	return joinParagraphs(moduleImports.String()+basicImports.String(), versionedImports, otherImports.String())
}

// joinParagraphs joins the paragraphs that are not empty, each of which ends in a line break, with blank lines.
func joinParagraphs(paragraphs ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(paragraphs), func(paragraph string) bool { return paragraph == "" }), "\n")
}

// indentBlock indents statements by one level. That is safe, because no line of generated code starts inside a string literal.
func indentBlock(statements string) string {
	var block strings.Builder
	for line := range strings.Lines(statements) {
		if line != "\n" {
			block.WriteString("    ")
		}
		block.WriteString(line)
	}
	return block.String()
}
