package alertstest

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

// LoadConfig loads a YAML configuration, after replacing each HOOK in it with receiverURL.
func LoadConfig(tb testing.TB, receiverURL, config string) *desired.State {
	tb.Helper()
	input := loader.Input{
		Paths:  []string{loader.Stdin},
		Stdin:  strings.NewReader(strings.ReplaceAll(config, "HOOK", receiverURL)),
		Getenv: func(string) string { return "" },
	}
	state, err := loader.Read(input).BuildState(loader.Selection{})
	if err != nil {
		tb.Fatal(err)
	}
	return state
}
