package service_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestCommentCausesNoWrite(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const config = "owner: us\npools: {etl: 8}\nconnections: {api: {type: http, password: '${env:PASSWORD}'}}\n"
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(config)
		service := f.startService()
		f.proxy.Reset()
		f.writeConfig("# a comment\n" + config)
		harness.WaitUntil(f.t, "the reload", func() bool { return service.countLogEntries("msg=configuration loaded") == 2 })
		f.writeConfig(strings.Replace(config, "etl: 8", "etl: 9", 1))
		f.waitForValues("pool/etl", "9")
		if writes := f.findWrites(""); len(writes) != 1 {
			f.t.Errorf("writes = %v, expected only that of the pool", writes)
		}
		if lockCount := len(f.proxy.Requests(faultproxy.And(faultproxy.Method("POST"), faultproxy.Path("/pools")))); lockCount != 1 {
			f.t.Errorf("the apply lock was taken %d times, expected once", lockCount)
		}
	})
}
