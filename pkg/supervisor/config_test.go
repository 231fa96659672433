package supervisor

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

func generateSpecialText(random *rand.Rand) string {
	fragments := []string{"'", `"`, `\`, `\0101`, `\c`, "\n", "\r", " ", ";", " #", "%", "%(here)s", "$HOME", "`id`", "~41", "é", "\xff", "a", "7", "/", ":", "-"}
	var text string
	for range 1 + random.IntN(8) {
		text += fragments[random.IntN(len(fragments))]
	}
	return text
}

func TestRenderConfigPreservesSpecialCharacters(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		arg := generateSpecialText(random)
		envValue := generateSpecialText(random)
		program := Program{Name: generateSpecialText(random), Env: map[string]secret.Text{"V": secret.New(envValue)}}
		for _, word := range []string{"/bin/sh", "-c", `printf '%s|%s' "$1" "$V"`, "sh", arg} {
			program.Args = append(program.Args, secret.Plain(word))
		}
		config, err := program.RenderConfig()
		if err != nil {
			t.Fatal(err)
		}
		if name := encodeName(program.Name); decodeName(name) != program.Name || strings.ContainsAny(name, " /:%;#]\n") || name[0] == '-' {
			t.Fatalf("encodeName(%q) = %q, which is unsafe or does not round-trip", program.Name, name)
		}
		_, script, _ := strings.Cut(config, "environment="+scriptVariable+`="`)
		script, _, _ = strings.Cut(script, `"`)
		if _, lines, _ := strings.Cut(script, "\n"); strings.ContainsAny(lines, "%;#\r") {
			t.Fatalf("the start script contains characters that supervisord interprets:\n%s", script)
		}
		cmd := exec.Command("/bin/sh", "-c", strings.ReplaceAll(launcherCommand, "%%", "%"))
		cmd.Env = []string{scriptVariable + "=" + script}
		expected := arg + "|" + envValue
		if actual, err := cmd.Output(); err != nil || string(actual) != expected {
			t.Fatalf("output = %q, %v; expected %q", actual, err, expected)
		}

		settings, _ := program.ListSettings()
		for _, setting := range settings {
			if (setting.Name == "env.V") != setting.Value.IsSecret() || setting.Name == "env.V" && setting.Value.Reveal() != textutil.QuoteShellArgument(envValue) {
				t.Fatalf("setting %s was parsed as %q, with IsSecret = %t", setting.Name, setting.Value.Reveal(), setting.Value.IsSecret())
			}
		}
	}
}

func TestRenderConfigRejectsOversizedScript(t *testing.T) {
	_, err := Program{Name: "p", Args: []secret.Text{secret.Plain(strings.Repeat("\n", 30<<10))}}.RenderConfig()
	if err == nil || !strings.Contains(err.Error(), "120 KiB") {
		t.Errorf("error = %v, expected the 120 KiB limit", err)
	}
}
