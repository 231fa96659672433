package ordering_test

import (
	"net/http"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	fileSecretConfig = "owner: data\nconnections: {api: {type: http, password: '${file:../password}'}}\n"
	envSecretConfig  = "owner: data\nconnections: {api: {type: http, password: '${env:PASSWORD}'}}\n"

	oldPassword    = secretPrefix + "-old"
	newPassword    = secretPrefix + "-new"
	newestPassword = secretPrefix + "-newest"
)

// credentialVariant is what the service and CI have in common.
type credentialVariant struct {
	name           string
	fingerprintKey string
	ciAccount      string
}

var credentialVariants = []credentialVariant{
	{name: "same account", ciAccount: "damper"},
	{name: "other account", ciAccount: "admin"},
	{name: "fingerprint key", ciAccount: "admin", fingerprintKey: "0123456789abcdef0123456789abcdef"},
}

// runWithEachCredentialVariant runs the first variant on the default servers, and the others on a fake.
func runWithEachCredentialVariant(t *testing.T, config string, test func(f *fixture, checkout, ci *writer)) {
	t.Parallel()
	for index, variant := range credentialVariants {
		run := runOnFakeAirflow
		if index == 0 {
			run = runOnEachAirflow
		}
		t.Run(variant.name, func(t *testing.T) {
			run(t, func(f *fixture) {
				checkout := f.newWriter(config)
				ci := f.newWriter(config)
				ci.setAccount(variant.ciAccount)
				for _, w := range []*writer{checkout, ci} {
					w.Setenv("DAMPER_FINGERPRINT_KEY", variant.fingerprintKey)
					w.Setenv("PASSWORD", oldPassword)
					w.WriteFile("password", oldPassword)
				}
				test(f, checkout, ci)
			})
		})
	}
}

func (s serviceProcess) waitForRotationCount(expected int) {
	s.t.Helper()
	countRotations := func() int { return s.countLogEntries("rotated secrets", "connection/api") }
	harness.WaitUntil(s.t, "a logged rotation", func() bool { return countRotations() >= expected })
	assertEqual(s.t, "the number of logged rotations", countRotations(), expected)
}

func TestLocalRotationArrivesAfterNewerApply(t *testing.T) {
	runWithEachCredentialVariant(t, fileSecretConfig+"variables: {region: eu}", func(f *fixture, checkout, ci *writer) {
		service := checkout.startService()
		ci.WriteFile(configPath, fileSecretConfig+"variables: {region: us}")
		ci.runApply(0)
		service.waitForLogEntry("superseded", "variable/region")

		for index, password := range []string{newPassword, newestPassword} {
			checkout.WriteFile("password", password)
			service.waitForRotationCount(index + 1)
			f.assertValues("connection/api", password, "variable/region", "us")
		}
		service.stopAndVerify()
	})
}

func TestServiceDoesNotRevertRotationByCI(t *testing.T) {
	runWithEachCredentialVariant(t, envSecretConfig, func(f *fixture, checkout, ci *writer) {
		service := checkout.startService()
		ci.Setenv("PASSWORD", newPassword)
		ci.runApply(0)
		checkout.waitForFullPass()
		service.stopAndVerify()
		service = checkout.startService() // a start resends all hidden values
		service.stopAndVerify()
		f.assertValues("connection/api", newPassword)

		checkout.Setenv("PASSWORD", newestPassword)
		checkout.startService().waitForRotationCount(1)
		f.assertValues("connection/api", newestPassword)
	})
}

func TestCIDoesNotRevertRotationByService(t *testing.T) {
	runWithEachCredentialVariant(t, fileSecretConfig, func(f *fixture, checkout, ci *writer) {
		service := checkout.startService()
		ci.runApply(0)
		for index, password := range []string{newPassword, newestPassword} {
			checkout.WriteFile("password", password)
			service.waitForRotationCount(index + 1)
		}

		assertContains(f.t, ci.runApply(0), "--force connection/api")
		f.assertValues("connection/api", newestPassword)
		ci.runApply(0, "--force", "connection/api")
		f.assertValues("connection/api", oldPassword)
	})
}

func TestRotationIsRepeatedAfterDatabaseRestore(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		checkout := f.newWriter(fileSecretConfig)
		checkout.WriteFile("password", oldPassword)
		service := checkout.startService()
		restore := f.airflow.backUpDatabase()
		checkout.WriteFile("password", newPassword)
		service.waitForRotationCount(1)

		restore()
		f.waitForValue("connection/api", newPassword)
		service.stopAndVerify()
	})
}

// The apply record is unchanged here, and no periodic pass is due, so only the outage shows that a restore is possible.
func TestHiddenValuesAreSentAgainAfterOutage(t *testing.T) {
	runOnFakeAirflow(t, func(f *fixture) {
		checkout := f.newWriter(fileSecretConfig)
		checkout.WriteFile("password", newPassword)
		service := checkout.startService("--interval", "1h")
		outage := checkout.proxy.Always(faultproxy.Any, faultproxy.HTML(http.StatusBadGateway))
		service.WaitForOutput("audit log poll failed")
		f.airflow.editPassword("api", oldPassword)

		outage.Remove()
		f.waitForValue("connection/api", newPassword)
	})
}
