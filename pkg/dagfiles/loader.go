package dagfiles

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
)

// Loader generates a single DAG file that runs `damper render` each time Airflow parses it.
type Loader struct {
	// Flags are passed to `damper render`. Paths are relative to the loader's directory.
	Flags []string
}

// RenderFiles returns the loader file, and a settings module that also runs `damper render` if any DAG needs one.
// The method can be assigned to OutputDirectory.RenderFiles.
func (l Loader) RenderFiles(state *desired.State) []File {
	origin := desired.Origin{Name: "damper_loader"}
	if models := slices.Concat(state.GeneratedDAGs(), state.HandWrittenDAGs()); len(models) > 0 {
		origin.Pos = models[0].Pos // an ownership marker requires a source file
	}
	command := formatList(slices.Concat([]string{"damper", "render", "--output=json"}, l.Flags), formatString)
	formatSource := func(fileName string) string {
		return strings.Replace(readPythonSource(fileName), `["damper", "render"]`, command, 1)
	}
	source := formatSource("loader.py")
	files := []File{{Origin: origin, FileName: origin.Name + moduleSuffix, Source: source, Content: source}}
	if dags := state.HandWrittenDAGs(); len(dags) > 0 {
		files = append(files, newSettingsFile(dags, formatSource("settings_loader.py")))
	}
	return files
}

// WriteJSON writes files in the format that the loader parses.
func WriteJSON(w io.Writer, files []File) error {
	document := struct {
		Format   int               `json:"format"`
		DAGs     map[string]string `json:"dags"`
		Settings string            `json:"settings,omitempty"`
	}{Format: 1, DAGs: map[string]string{}}
	for _, file := range files {
		if file.isSettingsModule() {
			document.Settings = file.Source
		} else {
			document.DAGs[file.Name] = file.Source
		}
	}
	return json.NewEncoder(w).Encode(document)
}
