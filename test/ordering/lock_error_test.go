package ordering_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestDeniedLockIsReportedOnce(t *testing.T) {
	proxy := faultproxy.Start(t, nomadtest.NewServer(t).URL)
	proxy.Always(faultproxy.Path("/v1/var/damper/lock/"), faultproxy.Status(http.StatusForbidden, "Permission denied"))
	damper := harness.New(t)
	damper.Setenv("NOMAD_ADDR", proxy.URL)
	const job = `{spec: {task_groups: [{name: g, tasks: [{name: t, driver: raw_exec, config: {command: /bin/true}}]}]}}`
	damper.WriteFile("main.yaml", "owner: platform\njobs: {api: "+job+", web: "+job+"}")

	output := damper.ExpectExit(1, "--once", "-f", "main.yaml").Output()
	if strings.Count(output, "acquire the apply lock") != 1 || strings.Count(output, "failed: not written") != 2 {
		t.Errorf("expected the cause once, and both jobs as failed:\n%s", output)
	}
}
