package dagfiles

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// A generated file has a version, the hash of its source, and reports it to Airflow whether its import succeeds or
// fails: in the DAG's description, or in the message of the exception. Both are in list responses, so that damper
// can determine which version Airflow has parsed without a clock, and without a request for each DAG.
const (
	// versionVariable cannot collide with a name from pythonModule.allocateName.
	versionVariable = "__damper_version__"

	versionedModuleFormat = `%[1]s
%[2]s = %[3]q  # in the description or the import error, it identifies the version that Airflow parsed

try:
%[4]sexcept Exception as error:
    raise ImportError(f"{%[2]s} {error.__class__.__name__}: {error}") from error
`
	// chainSeparator precedes, in a traceback, the exception that versionedModuleFormat raises.
	chainSeparator = "\nThe above exception was the direct cause"
)

var (
	versionPattern           = regexp.MustCompile(`\[damper [0-9a-f]{12}\]`)
	versionAssignmentPattern = regexp.MustCompile(`(?m)^` + versionVariable + ` = "(` + versionPattern.String() + `)"`)
)

func computeHash(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// formatVersionedModule returns a module that runs statements, which may refer to versionVariable.
func formatVersionedModule(statements string) string {
	return fmt.Sprintf(versionedModuleFormat, moduleDocstring, versionVariable, "[damper "+computeHash(statements)+"]", indentBlock(statements))
}

// parseVersion returns the version that content reports, or "" if it reports none.
func parseVersion(content string) string {
	if match := versionAssignmentPattern.FindStringSubmatch(content); match != nil {
		return match[1]
	}
	return ""
}

// matchesOwnVersion reports whether content is an unmodified result of formatVersionedModule.
func matchesOwnVersion(content string) bool {
	_, block, _ := strings.Cut(content, "\ntry:\n")
	block, _, _ = strings.CutLast(block, "except Exception as error:\n")
	var statements strings.Builder
	for line := range strings.Lines(block) {
		statements.WriteString(strings.TrimPrefix(line, "    "))
	}
	return formatVersionedModule(statements.String()) == content
}

// splitTraceback returns the version that failed to import, or "" if unknown, and the traceback of the original exception.
func splitTraceback(traceback string) (version, cause string) {
	version = versionPattern.FindString(traceback)
	if version == "" {
		return "", traceback
	}
	if cause, _, isChained := strings.CutLast(traceback, chainSeparator); isChained {
		return version, cause
	}
	_, cause, _ = strings.Cut(traceback, version+" ") // dagbag_import_error_tracebacks is off
	return version, cause
}
