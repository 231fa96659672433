package upgrade_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

const (
	workspaceDir  = "workspace"
	supervisorDir = "supervisor"
	nomadFile     = "nomad.json"

	airflowRecordPrefix = "damper."
)

var markerPattern = regexp.MustCompile(` ?\[damper v\d+ [^\]]*\]`)

// A snapshot is the content of one fixture directory.
type snapshot struct {
	airflow airflowSnapshot
	nomad   nomadSnapshot
	// workspaceFiles holds the configuration and the generated DAG files, by relative path.
	workspaceFiles  map[string]string
	supervisorFiles map[string]string
}

func (c testCase) formatAirflowPath() string {
	return filepath.Join(c.dir, fmt.Sprintf("airflow%d.json", c.airflowMajor))
}

func readSnapshot(tb testing.TB, c testCase) *snapshot {
	tb.Helper()
	s := &snapshot{workspaceFiles: readFiles(tb, filepath.Join(c.dir, workspaceDir))}
	if c.airflowMajor != 0 {
		requireNoError(tb, json.Unmarshal([]byte(readFile(tb, c.formatAirflowPath())), &s.airflow))
	}
	if c.scenario.usesNomad {
		requireNoError(tb, json.Unmarshal([]byte(readFile(tb, filepath.Join(c.dir, nomadFile))), &s.nomad))
	}
	if c.scenario.usesSupervisor {
		s.supervisorFiles = readFiles(tb, filepath.Join(c.dir, supervisorDir))
	}
	return s
}

func writeSnapshot(tb testing.TB, c testCase, s *snapshot) {
	tb.Helper()
	writeFiles(tb, filepath.Join(c.dir, workspaceDir), s.workspaceFiles)
	writeFiles(tb, filepath.Join(c.dir, supervisorDir), s.supervisorFiles)
	if c.airflowMajor != 0 {
		writeJSON(tb, c.formatAirflowPath(), s.airflow)
	}
	if c.scenario.usesNomad {
		writeJSON(tb, filepath.Join(c.dir, nomadFile), s.nomad)
	}
}

// A recordEditor returns the new content of a record, or "" to delete it.
type recordEditor func(name, content string) string

// editRecords calls edit for each item that damper stored: ownership markers, records and generated files.
func (s *snapshot) editRecords(edit recordEditor) {
	editMarker := func(id string, description *string) {
		*description = markerPattern.ReplaceAllStringFunc(*description, func(marker string) string { return edit(id, marker) })
	}
	for i, pool := range s.airflow.Pools {
		editMarker("pool/"+pool.Name, &s.airflow.Pools[i].Description)
	}
	for i, connection := range s.airflow.Connections {
		editMarker("connection/"+connection.ID, &s.airflow.Connections[i].Description)
	}
	for i, variable := range s.airflow.Variables {
		editMarker("variable/"+variable.Key, &s.airflow.Variables[i].Description)
		if isRecordVariable(variable) {
			s.airflow.Variables[i].Value = edit(variable.Key, variable.Value)
		}
	}
	s.airflow.Variables = slices.DeleteFunc(s.airflow.Variables, func(variable airflowtest.Variable) bool {
		return isRecordVariable(variable) && variable.Value == ""
	})

	for _, path := range slices.Sorted(maps.Keys(s.nomad.Variables)) {
		editEntry(s.nomad.Variables[path], nomadRecordItem, edit(path, s.nomad.Variables[path][nomadRecordItem]))
		if len(s.nomad.Variables[path]) == 0 {
			delete(s.nomad.Variables, path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.workspaceFiles)) {
		if content := s.workspaceFiles[name]; markerPattern.MatchString(content) {
			editEntry(s.workspaceFiles, name, edit(name, content))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.supervisorFiles)) {
		editEntry(s.supervisorFiles, name, edit(name, s.supervisorFiles[name]))
	}
}

// editEntry sets entries[key], or deletes it if content is empty.
func editEntry(entries map[string]string, key, content string) {
	if content == "" {
		delete(entries, key)
		return
	}
	entries[key] = content
}

func isRecordVariable(variable airflowtest.Variable) bool {
	return strings.HasPrefix(variable.Key, airflowRecordPrefix)
}

func readFile(tb testing.TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	requireNoError(tb, err)
	return string(content)
}

// readFiles returns the regular files below dir, by relative path.
func readFiles(tb testing.TB, dir string) map[string]string {
	tb.Helper()
	files := map[string]string{}
	requireNoError(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = readFile(tb, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func writeFiles(tb testing.TB, dir string, files map[string]string) {
	tb.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		requireNoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		requireNoError(tb, os.WriteFile(path, []byte(content), 0o644))
	}
}

func writeJSON[T any](tb testing.TB, path string, value T) {
	tb.Helper()
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	requireNoError(tb, encoder.Encode(value))
	requireNoError(tb, os.WriteFile(path, content.Bytes(), 0o644))
}
