//go:build live

package supervisor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/test/harness"
)

func TestApplyProgramRestartsStoppingProcess(t *testing.T) {
	directory, err := os.MkdirTemp("", "sv") //nolint:usetesting // the path of t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	client := newTestClient(t, Config{Directory: directory, Command: harness.FindProgram(t, "supervisord")})
	readyPath := filepath.Join(directory, "ready")
	// The process ignores SIGTERM, so it is STOPPING until supervisord kills it.
	config, err := Program{
		Name: "p", StopTimeout: time.Second,
		Args: []secret.Text{secret.Plain("sh"), secret.Plain("-c"), secret.Plain(`trap "" TERM; : >"$0"; exec sleep 600`), secret.Plain(readyPath)},
	}.RenderConfig()
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = client.StopProgram(t.Context(), "p")
		_, _ = client.callMethod(t.Context(), "shutdown", "")
	}()
	if err := client.ApplyProgram(t.Context(), "p", ConfigFile{Config: config}); err != nil {
		t.Fatal(err)
	}
	harness.WaitUntil(t, "the process to ignore SIGTERM", func() bool {
		_, err := os.Stat(readyPath)
		return err == nil
	})
	if _, err := client.callMethod(t.Context(), "stopProcess", formatNameParam("p")+noWaitParam); err != nil {
		t.Fatal(err)
	}
	if err := client.ApplyProgram(t.Context(), "p", ConfigFile{Config: config}); err != nil {
		t.Fatal(err)
	}
	if process, err := client.GetProcess(t.Context(), "p"); process.State != StateStarting && process.State != StateRunning {
		t.Errorf("process = %+v, %v; expected STARTING or RUNNING", process, err)
	}
}
