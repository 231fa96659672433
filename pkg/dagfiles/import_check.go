package dagfiles

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
)

// interpreterWaitDelay limits the wait for a process that an imported module has left running.
const interpreterWaitDelay = 5 * time.Second

// ImportCheck imports the generated files with the Airflow of a local Python interpreter.
type ImportCheck struct {
	// Interpreter is the path of the Python executable, or a name to look up in PATH.
	Interpreter string
	// Directory is the DAG directory, from which the files may import modules. It may be empty.
	Directory string
}

// ImportResult is the outcome of an ImportCheck.
type ImportResult struct {
	AirflowVersion string
	FileCount      int
	// Failures has one error for each file that Airflow cannot import.
	Failures []error
}

type importRequest struct {
	Directory string            `json:"directory"`
	Sources   map[string]string `json:"sources"` // by file name
}

type importResponse struct {
	AirflowVersion string            `json:"airflow_version"`
	Tracebacks     map[string]string `json:"tracebacks"` // by file name
}

// Run imports the files that state declares, whatever the DAG directory contains. It writes nothing to that directory.
func (c ImportCheck) Run(ctx context.Context, state *desired.State) (ImportResult, error) {
	files := Render(state)
	response, err := c.runInterpreter(ctx, state, files)
	if err != nil {
		return ImportResult{}, fmt.Errorf("import the DAG files with %s: %w", c.Interpreter, err)
	}
	result := ImportResult{AirflowVersion: response.AirflowVersion, FileCount: len(files)}
	for _, file := range files {
		if traceback, hasFailed := response.Tracebacks[file.FileName]; hasFailed {
			message := summarizeTraceback(traceback, state)
			result.Failures = append(result.Failures, fmt.Errorf("%s: Airflow %s cannot import %s: %s", file.Pos, response.AirflowVersion, file.FileName, message))
		}
	}
	return result, nil
}

func (c ImportCheck) runInterpreter(ctx context.Context, state *desired.State, files []File) (response importResponse, err error) {
	tempDirectory, err := os.MkdirTemp("", "damper-check-")
	if err != nil {
		return response, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tempDirectory)) }()
	scriptPath := filepath.Join(tempDirectory, "damper_check_imports.py")
	requestPath := filepath.Join(tempDirectory, "request.json")
	responsePath := filepath.Join(tempDirectory, "response.json")
	request, err := c.encodeRequest(files)
	if err != nil {
		return response, err
	}
	if err := errors.Join(os.WriteFile(scriptPath, []byte(readPythonSource("check_imports.py")), 0o600), os.WriteFile(requestPath, request, 0o600)); err != nil {
		return response, err
	}

	command := exec.CommandContext(ctx, c.Interpreter, scriptPath, requestPath, responsePath)
	command.WaitDelay = interpreterWaitDelay
	// Importing Airflow creates its home directory. A later AIRFLOW_HOME, the user's, takes precedence.
	command.Env = append([]string{"AIRFLOW_HOME=" + filepath.Join(tempDirectory, "airflow"), "PYTHONDONTWRITEBYTECODE=1"}, os.Environ()...)
	output, runErr := command.CombinedOutput()
	data, readErr := os.ReadFile(responsePath)
	switch {
	case readErr == nil:
		err = json.Unmarshal(data, &response)
		return response, err
	case runErr == nil:
		return response, errors.New("the process exited without a result; expected a Python interpreter that has Airflow")
	case len(output) == 0:
		return response, runErr
	}
	return response, fmt.Errorf("%w: %s", runErr, summarizeTraceback(string(output), state))
}

// summarizeTraceback returns the redacted message of the exception, which may have several lines, on one line.
func summarizeTraceback(traceback string, state *desired.State) string {
	message, lastLines := airflow.ImportError{Traceback: traceback}.Summarize(state.Secrets)
	if i := slices.Index(lastLines, message); i >= 0 {
		return strings.Join(lastLines[i:], " ")
	}
	return message
}

func (c ImportCheck) encodeRequest(files []File) ([]byte, error) {
	request := importRequest{Sources: map[string]string{}}
	for _, file := range files {
		request.Sources[file.FileName] = file.Source
	}
	if c.Directory != "" {
		directory, err := filepath.Abs(c.Directory)
		if err != nil {
			return nil, err
		}
		request.Directory = directory
	}
	return json.Marshal(request)
}
