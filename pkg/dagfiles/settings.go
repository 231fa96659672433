package dagfiles

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

const settingsDocstring = `"""The settings of hand-written Airflow DAGs, which damper wrote. To change them, change its YAML."""` + "\n"

// buildersVariable maps each DAG ID in the settings module to the function that returns its settings.
const buildersVariable = "_BUILDERS"

// builderEntryPattern captures the ID in an entry of buildersVariable.
var builderEntryPattern = regexp.MustCompile(`"([^"]+)": _build_`)

// newSettingsFile returns the settings module of dags, with the given source.
func newSettingsFile(dags []*desired.DAG, source string) File {
	origin := desired.Origin{Name: desired.SettingsModuleName, Pos: dags[0].Pos} // an ownership marker requires a source file
	return File{Origin: origin, FileName: origin.Name + moduleSuffix, Source: source, Content: source}
}

// isSettingsModule reports whether f is the settings module, which defines no DAG.
func (f File) isSettingsModule() bool { return f.Name == desired.SettingsModuleName }

// renderSettings returns a module with one function for each of dags. A function has its own
// imports, so that a wrong import path breaks only the DAG that declares it.
func renderSettings(dags []*desired.DAG) string {
	functionNames := newPythonModule()
	var builders keywordArgs
	source := settingsDocstring
	for _, dag := range dags {
		m := newPythonModule("ImportError")
		returnStatement := "return " + m.buildDAGArgs(dag).formatDict() + "\n"
		functionName := functionNames.allocateName("_build_" + dag.Name)
		builders = append(builders, keywordArg{dag.Name, functionName})
		source += "\n\ndef " + functionName + "() -> dict:\n" + indentBlock(joinParagraphs(m.formatImports(), returnStatement))
	}
	return source + "\n\n" + formatAssignment(buildersVariable, "dict", builders.formatDict()) + "\n\n" + readPythonSource("settings.py")
}

// explainUnloadedSettings returns why live, the stored settings module, must not be replaced, or "". One module serves all
// files of an owner, so a run that loads only some of them would remove the settings that other DAGs import.
func explainUnloadedSettings(state *desired.State, live storedFile) string {
	if live.marker == nil || live.marker.Owner == "" {
		return ""
	}
	unloadedFiles := state.NewUnloadedFileSearch()
	_, builders, _ := strings.Cut(live.content, "\n"+buildersVariable)
	for _, entry := range builderEntryPattern.FindAllStringSubmatch(builders, -1) {
		id := resource.KindDAG.ID(entry[1])
		if state.DAGs[id.Name] != nil {
			continue
		}
		if fileName, isFound := unloadedFiles.FindFile(id, live.marker.File); isFound {
			return fmt.Sprintf("%s has the settings of %s, and %s is not loaded; add that file to -f", live.getFileName(), id, fileName)
		}
	}
	return ""
}
