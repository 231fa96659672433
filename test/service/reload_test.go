package service_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestInvalidReloadKeepsLastValidConfig(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 8}")
		service := f.startService()
		f.writeConfig("pools: {etl: {slot: 9}}")
		service.waitForLogEntry("level=error", "msg=the last valid one stays active", "error=did you mean `slots`")
		f.editValue("pool/etl", "1")
		f.waitForValues("pool/etl", "8")
		f.writeConfig("pools: {etl: 9}")
		f.damper.WriteFile("state/team/more.yaml", "variables: {a: b}")
		f.waitForValues("pool/etl", "9", "variable/a", "b")
		service.stopAndVerify()
		if count := service.countLogEntries("level=error"); count != 1 {
			f.t.Errorf("the invalid configuration was logged %d times, expected 1", count)
		}
	})
}

func TestInvalidConfigAtStartupIsFatal(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: [")
		f.runCommand(1, "-f state --listen 127.0.0.1:0", "main.yaml")
	})
}

func TestSIGHUPTriggersFullPass(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.airflow.seedDAG("a", true)
		f.writeConfig("dags: {a: {paused: true}}")
		service := f.startService()
		f.airflow.seedDAG("a", false) // creates no audit event
		service.Signal(syscall.SIGHUP)
		f.waitForValues("dag/a", "true")
		service.stopAndVerify()
	})
}

// Kubernetes updates a mounted ConfigMap by pointing the symlink ..data at a new directory and deleting the old
// one.
func TestConfigMapUpdateReloadsAtomically(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		joinPath := func(name string) string { return filepath.Join(f.damper.Dir, "state", name) }
		mountVersion := func(slots, previousSlots string) {
			f.damper.WriteFile("state/..v"+slots+"/main.yaml", "pools: {etl: "+slots+"}")
			requireNoError(f.t, os.Symlink("..v"+slots, joinPath("..data_tmp")))
			requireNoError(f.t, os.Rename(joinPath("..data_tmp"), joinPath("..data")))
			requireNoError(f.t, os.RemoveAll(joinPath("..v"+previousSlots)))
		}
		mountVersion("1", "0")
		requireNoError(f.t, os.Symlink("..data/main.yaml", joinPath("main.yaml")))
		service := f.startService()
		mountVersion("2", "1")
		f.waitForValues("pool/etl", "2")
		mountVersion("3", "2")
		f.waitForValues("pool/etl", "3")
		if service.countLogEntries("level=error") > 0 {
			f.t.Error("the service logged an error: it loaded a partially updated ConfigMap")
		}
	})
}

func TestWriteOnlyValuesAreResentOnlyIfPossiblyChanged(t *testing.T) {
	const connections = "connections: {rotated: {type: http, password: '${file:../secrets/rotated}'}, unchanged: {type: http, password: '${file:../secrets/unchanged}'}}"
	for name, fingerprintKey := range map[string]string{"with fingerprint key": "key", "without fingerprint key": ""} {
		t.Run(name, func(t *testing.T) {
			runOnFakes(t, func(f *fixture) {
				f.damper.Setenv("DAMPER_FINGERPRINT_KEY", fingerprintKey)
				f.damper.WriteFile("secrets/rotated", "hunter-1\n")
				f.damper.WriteFile("secrets/unchanged", "hunter\n")
				f.writeConfig(connections)
				f.declareSentinels()
				service := f.startService("--interval", "100ms")
				// A periodic pass can observe a sentinel before the audit log is polled, so wait for the polls too:
				// one delivers an event, the second queues it again, and the third shows that the second has ended.
				waitForIdle := func() {
					f.waitForAuditLogPolls(3)
					f.waitForPass(service)
				}
				f.proxy.Reset()
				waitForIdle()
				if len(f.proxy.Requests(faultproxy.Path("/connections"))) == 0 {
					f.t.Error("no periodic pass read the connections")
				}
				if writes := f.findWrites("/connections"); len(writes) > 0 {
					f.t.Errorf("writes = %v, expected none: the audit log contains no edit", writes)
				}
				f.damper.WriteFile("secrets/rotated", "hunter-2\n")
				f.waitForValues("connection/rotated", "hunter-2")
				waitForIdle()
				if writes := f.findWrites("/unchanged"); len(writes) > 0 {
					f.t.Errorf("writes = %v, expected none: the secret of connection/unchanged is the same", writes)
				}
				service.stopAndVerify()
			})
		})
	}
}

func TestSIGTERMCompletesInFlightWrite(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 8}")
		service := f.startService()
		f.proxy.Times(1, faultproxy.ObjectWrites, faultproxy.Call(func() { service.Signal(syscall.SIGTERM) }), faultproxy.Latency(200*time.Millisecond))
		f.editValue("pool/etl", "1")
		result := service.Wait()
		updateCount := service.countLogEntries("msg=updated")
		errorCount := service.countLogEntries("level=error")
		if result.Code != 0 || updateCount != 1 || errorCount > 0 {
			f.t.Errorf("exit code %d with %d updates and %d errors, expected 0 with 1 and 0", result.Code, updateCount, errorCount)
		}
		f.assertValues("pool/etl", "8")
	})
}

func TestReloadErrorRedactsSecrets(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		const connection = "connections: {api: {type: http, password: '${env:PASSWORD}'}}\n"
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(connection)
		service := f.startService()
		f.writeConfig(connection + "hunter2: 1")
		service.waitForLogEntry("msg=configuration is invalid")
		service.stopAndVerify()
	})
}
