// Package dagfiles renders DAGs as Python, and reconciles a directory of the rendered files.
//
// The generated code is declarative: host selection, template expansion and task
// ordering happen when the YAML is loaded.
package dagfiles

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
)

const moduleDocstring = `"""An Airflow DAG that damper wrote. To change it, change its YAML."""` + "\n"

// File is a rendered Python file without its ownership marker.
type File struct {
	desired.Origin
	FileName string
	// Source is the module without a version. The ownership marker stores the fingerprint of Source, and the
	// loader executes Source.
	Source string
	// Content is the module that is written.
	Content string
}

// Render returns a file for each DAG that has tasks, sorted by DAG ID, and then the settings module if any DAG needs it.
func Render(state *desired.State) []File {
	var files []File
	for _, dag := range state.GeneratedDAGs() {
		files = append(files, renderDAG(dag, state))
	}
	if dags := state.HandWrittenDAGs(); len(dags) > 0 {
		files = append(files, newSettingsFile(dags, renderSettings(dags)))
	}
	return files
}

// dagRenderer renders the statements of one DAG.
type dagRenderer struct {
	module        *pythonModule
	state         *desired.State
	dag           *desired.DAG
	variablesByID map[string]string // the variable of each step and group
}

func renderDAG(dag *desired.DAG, state *desired.State) File {
	r := &dagRenderer{module: newPythonModule("dag", "Exception", "ImportError"), state: state, dag: dag, variablesByID: map[string]string{}}
	r.module.addImport(dagClass)
	for _, step := range dag.Steps {
		r.module.addHelper(r.selectHelper(&step))
	}
	constructor, dagArgs := r.buildDAGCall()
	var statements []string
	for _, group := range dag.Groups {
		statements = append(statements, r.formatGroup(group))
	}
	for _, step := range dag.Steps {
		statements = append(statements, r.formatStep(&step))
	}
	body := joinParagraphs(append(statements, r.formatEdges())...)
	header := strings.Join(slices.Concat([]string{r.module.formatImports()}, r.module.definitions), "\n\n")
	if len(r.module.definitions) > 0 {
		header += "\n"
	}
	formatStatements := func() string {
		// `with dag:` is avoided because it registers the DAG even if one of its tasks then fails to load.
		return joinParagraphs(header, "dag: DAG = "+dagArgs.formatCall(constructor)+"\n", body)
	}
	file := File{Origin: dag.Origin, FileName: formatFileName(dag.Name), Source: moduleDocstring + "\n" + formatStatements()}
	description := versionVariable
	if i := dagArgs.findIndex("description"); i >= 0 {
		description = dagArgs[i].value + ` + " " + ` + versionVariable
	}
	dagArgs.setArg("description", description)
	file.Content = formatVersionedModule(formatStatements())
	return file
}

// buildDAGArgs returns the keyword arguments of DAG().
func (m *pythonModule) buildDAGArgs(dag *desired.DAG) keywordArgs {
	args := keywordArgs{{"dag_id", formatString(dag.Name)}}
	m.addStructArgs(&args, reflect.ValueOf(dag.DAGArgs), dag.Timezone)
	m.addMappingArgs(&args, dag.ExtraArgs.Node)
	return args
}

func (r *dagRenderer) buildDAGCall() (constructor string, args keywordArgs) {
	m, dag := r.module, r.dag
	waitsForNextTick := dag.UsesCronTrigger() && dag.HasDefaultStartDate()
	if waitsForNextTick {
		m.addHelper(cronDAGHelper)
	}
	args = m.buildDAGArgs(dag)
	if dag.UsesCronTrigger() {
		// With a cron string, Airflow 2 waits a full interval after the start date, and skips the first scheduled time.
		timetableArgs := keywordArgs{{"timezone", formatString(dag.Timezone.Location().String())}}
		args.setArg("schedule", timetableArgs.formatCall(m.addImport("airflow.timetables.trigger.CronTriggerTimetable"), formatString(dag.Schedule.Cron)))
	}
	if !waitsForNextTick {
		return m.addImport(dagClass), args
	}
	// Without a start date, Airflow 3 waits for the next scheduled time. Airflow 2 may require a start date.
	isAirflow2 := m.addImport("airflow.version.version") + `.startswith("2.")`
	args.setArg("start_date", fmt.Sprintf("%s if %s else None", m.formatDate(dag.StartDate.In(dag.Timezone)), isAirflow2))
	return fmt.Sprintf("(%s if %s else %s)", cronDAGHelper.getEntryPoint(), isAirflow2, m.addImport(dagClass)), args
}

func (r *dagRenderer) formatGroup(group desired.Group) string {
	class := r.module.addImport(groupClass)
	parent := "dag.task_group"
	if group.ParentID != "" {
		parent = r.variablesByID[group.ParentID]
	}
	args := keywordArgs{{"group_id", formatLocalID(group.ID, group.ParentID)}, {"dag", "dag"}, {"parent_group", parent}}
	if group.DefaultArgs != nil {
		args.setArg("default_args", r.module.formatDefaultArgs(*group.DefaultArgs, r.dag.Timezone))
	}
	r.variablesByID[group.ID] = r.module.allocateName(group.ID)
	return formatAssignment(r.variablesByID[group.ID], class, args.formatCall(class))
}

// formatLocalID returns id without the prefix that Airflow adds to the members of a group.
func formatLocalID(id, groupID string) string {
	if groupID != "" {
		id = strings.TrimPrefix(id, groupID+".")
	}
	return formatString(id)
}

func formatAssignment(variable, typeName, value string) string {
	return variable + ": " + typeName + " = " + value + "\n"
}

func (r *dagRenderer) formatEdges() string {
	getVariable := func(id string) string { return r.variablesByID[id] }
	var edges strings.Builder
	for _, edge := range r.dag.Edges {
		upstream := getVariable(edge.UpstreamIDs[0])
		if len(edge.UpstreamIDs) > 1 {
			upstream = formatList(edge.UpstreamIDs, getVariable)
		}
		edges.WriteString(upstream + " >> " + getVariable(edge.DownstreamID) + "\n")
	}
	return edges.String()
}
