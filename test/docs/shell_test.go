package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// step is a code block of a page, a test directive, or a code block with the directive that precedes it.
type step struct {
	// directive is the NAME of a comment <!-- test: NAME -->.
	directive string
	language  string
	code      string
	// expectedOutput is the `text` block that follows the code. In it, "..." matches any text.
	expectedOutput string
}

var (
	stepPattern     = regexp.MustCompile("(?ms)^<!-- test: ([^\n]+) -->\n|^```(sh|sql)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
	exitCodePattern = regexp.MustCompile(`# exits (\d+)\n$`)
)

func parseSteps(t *testing.T, page string) []step {
	t.Helper()
	var steps []step
	previousMatch := ""
	for _, match := range stepPattern.FindAllStringSubmatch(page, -1) {
		current := step{directive: match[1], language: match[2], code: match[3], expectedOutput: match[4]}
		if strings.HasPrefix(previousMatch, "<!--") && strings.Contains(page, previousMatch+match[0]) {
			current.directive = steps[len(steps)-1].directive
			steps = steps[:len(steps)-1]
		}
		steps = append(steps, current)
		previousMatch = match[0]
	}
	if len(steps) == 0 {
		t.Fatalf("no commands in:\n%s", page)
	}
	return steps
}

// isSatisfiedBy reports whether result has the exit code and the output that the page gives.
func (s step) isSatisfiedBy(result harness.Result) bool {
	expectedCode := 0
	if match := exitCodePattern.FindStringSubmatch(s.code); match != nil {
		expectedCode, _ = strconv.Atoi(match[1]) // the pattern matches only digits
	}
	outputPattern := strings.NewReplacer(`\.\.\.`+"\n", `(?:.*\n)*`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(s.expectedOutput))
	return result.Code == expectedCode && (s.expectedOutput == "" || regexp.MustCompile("^"+outputPattern+"$").MatchString(result.Stdout))
}

// shell runs code blocks as one terminal would: each starts with the directory and the exported variables of the previous one.
type shell struct {
	t         *testing.T
	damper    *harness.Damper
	statePath string
}

func newShell(t *testing.T, damper *harness.Damper) *shell {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	return &shell{t: t, damper: damper, statePath: filepath.Join(t.TempDir(), "state.sh")}
}

func (s *shell) start(code string) *harness.Process {
	const prologue = `[ ! -f "$0" ] || . "$0"
trap '{ export -p; printf "cd %q\n" "$PWD"; } > "$0"' EXIT
set -e -o pipefail
`
	cmd := exec.Command("bash", "-c", prologue+code, s.statePath)
	cmd.Dir = s.damper.Dir
	cmd.Env = s.damper.Command().Env
	return harness.Start(s.t, cmd)
}

func (s *shell) runStep(current step) {
	s.t.Helper()
	if result := s.start(current.code).Wait(); !current.isSatisfiedBy(result) {
		s.t.Fatalf("%s\nexit code %d, output:\n%s\nexpected output:\n%s", current.code, result.Code, result.Output(), current.expectedOutput)
	}
}

// linkProgram makes the program at path available in directory, under name.
func linkProgram(t *testing.T, path, directory, name string) {
	t.Helper()
	if err := os.MkdirAll(directory, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(path, filepath.Join(directory, name)); err != nil {
		t.Fatal(err)
	}
}
