package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

func TestRemovalOfAbsentObjectIsRejected(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("s.yaml", "pools: {gpu: 1}\nenvironments: {dev: {pools: {gpuu: null}}, prod: {}}")
	assertContains(t, damper.ExpectExit(1, "validate", "-f", "s.yaml").Stderr, "s.yaml:2:30: pools.gpuu: null removes a key", "did you mean `gpu`?")
	assertContains(t, damper.ExpectExit(1, "validate", "-f", "s.yaml", "--env", "prod", "--set", "pools.gpuu=null").Stderr, "did you mean `gpu`?")
}

// limitData returns cmd with a limit on its writable memory, in KiB, so that exceeding it is an out-of-memory error.
func limitData(t *testing.T, cmd *exec.Cmd, limitKiB string) *exec.Cmd {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux applies RLIMIT_DATA to the Go heap")
	}
	cmd.Path = "/bin/sh"
	cmd.Args = append([]string{"sh", "-c", `ulimit -d "$0" && exec "$@"`, limitKiB}, cmd.Args...)
	return cmd
}

func skipUnderRaceDetector(t *testing.T) {
	t.Helper()
	if os.Getenv("DAMPER_RACE") != "" {
		t.Skip("the race detector's own memory exceeds the limit")
	}
}

func TestOversizedInputIsRefusedInLittleMemory(t *testing.T) {
	skipUnderRaceDetector(t)
	damper := harness.New(t)
	list := "[" + strings.Repeat("1,", 5_000_000) + "1]"
	damper.WriteFile("flow.yaml", "variables: {a: "+list+"}")
	damper.WriteFile("block.yaml", "variables:\n a:\n"+strings.Repeat(" -\n", 5_000_000))
	damper.WriteFile("list.json", `{"a": `+list+"}")
	damper.WriteFile("file.yaml", "variables: {a: {file: list.json}}")
	damper.WriteFile("include.yaml", "include: [{path: list.json, format: airflow-variables}]")
	damper.WriteFile("lines.env", strings.Repeat("a=\n", 3_000_000))
	for _, args := range []string{
		"validate -f flow.yaml", "validate -f block.yaml", "validate -f file.yaml", "validate -f include.yaml",
		"import --from airflow-variables list.json", "import --from laminar flow.yaml", "import --from helm flow.yaml",
		"import --from airflow-variables lines.env", "import --from crontab lines.env",
	} {
		result := harness.Start(t, limitData(t, damper.Command(strings.Fields(args)...), "400000")).Wait()
		if result.Code != 1 || !strings.Contains(result.Stderr, "exceeds the limit of") {
			t.Errorf("damper %s: exit code %d, expected 1 and the limit; stderr:\n%.500s", args, result.Code, result.Stderr)
		}
	}
}

func TestOutOfMemoryDoesNotExitWithTwo(t *testing.T) {
	skipUnderRaceDetector(t)
	damper := harness.New(t)
	damper.WriteFile("s.yaml", "variables: {a: ["+strings.Repeat("1,", 990_000)+"]}")
	result := harness.Start(t, limitData(t, damper.Command("diff", "-f", "s.yaml"), "200000")).Wait()
	if result.Code != -1 || !strings.Contains(result.Stderr, "goroutine ") {
		t.Errorf("exit code %d, expected a crash that ends with a signal; stderr:\n%.500s", result.Code, result.Stderr)
	}
}

func TestRuntimeFaultDoesNotExitWithTwo(t *testing.T) {
	requestSignal := make(chan struct{})
	notify := sync.OnceFunc(func() { close(requestSignal) })
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		notify()
		<-request.Context().Done()
	}))
	t.Cleanup(server.Close)
	damper := harness.New(t)
	damper.Setenv("AIRFLOW_TOKEN", "token")
	damper.WriteFile("s.yaml", "pools: {etl: 1}")
	process := damper.Start("diff", "-f", "s.yaml", "--airflow-url", server.URL)
	select {
	case <-requestSignal:
	case <-time.After(harness.DefaultTimeout):
		t.Fatal("damper sent no request")
	}
	process.Signal(syscall.SIGSEGV)
	if result := process.Wait(); result.Code != -1 {
		t.Errorf("exit code %d, expected a signal", result.Code)
	}
}
