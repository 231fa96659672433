package programs

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

// loadState returns a state that declares programYAML as the program "p". Every environment variable has the value envValue.
func loadState(t *testing.T, programYAML, envValue string) *desired.State {
	t.Helper()
	input := loader.Input{
		Paths:  []string{loader.Stdin},
		Stdin:  strings.NewReader("owner: team\nprograms: {p: " + programYAML + "}"),
		Getenv: func(string) string { return envValue },
	}
	state, err := loader.Read(input).BuildState(loader.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	return state
}
