package access_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestOwnAccountIsNeverLockedOut(t *testing.T) {
	runOnEachFAB(t, func(f *fixture) {
		f.damper.Setenv("AIRFLOW_USERNAME", "damper"+airflowtest.EmailSuffix)
		f.applyConfig("users: {damper: {email: damper@example.com, roles: [Admin, Op], password: damper}}").assertChanges("user/damper update")
		for declaration, expectedReason := range map[string]string{
			"email: damper@example.com, roles: [Op]":                                 "cannot remove the role Admin from damper's own account",
			"email: other@example.com, roles: [Admin, Op]":                           "cannot change the e-mail address that damper logs in with",
			"email: damper@example.com, roles: [Admin, Op], password: new-" + canary: "cannot change the password that damper logs in with",
		} {
			f.writeConfig("users: {damper: {" + declaration + "}}")
			f.runDamper(exitFailure, "--once", "--force", "user/*").assertReason("user/damper", expectedReason)
		}
		applied := f.applyConfig("", "--force", "user/*").assertChanges()
		f.assertContains(strings.Join(applied.Warnings, "\n"), "damper's own account")
		f.assertRoles("damper", "Admin", "Op")
	})
}

func TestUnidentifiedTokenRemovesNoAccess(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.damper.Setenv("AIRFLOW_USERNAME", "")
	f.damper.Setenv("AIRFLOW_PASSWORD", "")
	f.damper.Setenv("AIRFLOW_TOKEN", f.airflow.IssueToken("damper"))
	f.applyConfig("users: {ci: {email: ci@example.com, roles: [Op, Viewer], protect: false}}")
	for _, config := range []string{"users: {ci: {email: ci@example.com, roles: [Viewer]}}", ""} {
		f.writeConfig(config)
		f.runDamper(exitFailure, "--once").assertReason("user/ci", "`airflow.accounts`")
	}
	f.applyConfig("airflow: {accounts: [damper]}").assertChanges("user/ci delete")
}

func TestUndeclaredFieldsStayAndGuardTheDelete(t *testing.T) {
	runOnEachFAB(t, func(f *fixture) {
		f.createUser("analyst", "Viewer")
		f.applyConfig("users: {analyst: {email: new@example.com, roles: [Op]}}").assertChanges("user/analyst update")
		actual, _ := f.airflow.FABUser("analyst")
		expected := airflowtest.FABUser{Username: "analyst", Email: "new@example.com", FirstName: "First", LastName: "Last", Password: "analyst", Roles: []string{"Op"}}
		f.assertEqual("the user", actual, expected)

		f.writeConfig("")
		f.runDamper(exitFailure, "--once").assertReason("user/analyst", "any `password` that was set on the server", "--force user/analyst")
		f.applyConfig("", "--force", "user/analyst").assertChanges("user/analyst delete")
	})
}

func TestRespelledUserIsNotDeleted(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.applyConfig("users: {ci: {email: ci@example.com, roles: [Op], protect: false}}")
	f.writeConfig("users: {CI: {email: ci@example.com, roles: [Op]}}")
	f.runDamper(exitFailure, "--once").assertChanges("user/CI failed", "user/ci pending")
	f.assertRoles("ci", "Op")
}

func TestUnsetPasswordIsNeverWritten(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.writeConfig(`users: {ci: {email: ci@example.com, roles: [Op], password: "${env:UNSET}"}}`)
	f.runDamper(exitChanges, "diff").assertChanges("user/ci create")
	f.runDamper(exitFailure, "--once").assertReason("user/ci", "${env:UNSET} is unset")
	f.assertRoles("ci")
}

func (f *fixture) editUser(username string, edit func(*airflowtest.FABUser)) {
	user, _ := f.airflow.FABUser(username)
	edit(&user)
	f.airflow.SetFABUsers(user)
}

func TestKeptPasswordIsSentOnlyWhenItsDeclarationChanges(t *testing.T) {
	f := newAirflow2Fixture(t)
	formatConfig := func(password string) string {
		return "users: {ci: {email: ci@example.com, roles: [Op], drift: keep, password: " + password + "}}"
	}
	f.applyConfig(formatConfig("first-" + canary))
	f.editUser("ci", func(user *airflowtest.FABUser) { user.Password = "personal" })
	f.applyConfig(formatConfig("first-" + canary))
	f.assertEqual("the login with the edited password", f.canLogIn("ci", "personal"), true)
	f.applyConfig(formatConfig("second-" + canary)).assertChanges("user/ci update")
	f.assertEqual("the login with the new password", f.canLogIn("ci", "second-"+canary), true)
}

func TestServiceRepairsUsersAndPasswords(t *testing.T) {
	f := newAirflow2Fixture(t)
	f.writeConfig("users: {ci: {email: ci@example.com, roles: [Op], password: first-" + canary + "}}")
	service := f.damper.Start("-f", "main.yaml", "--listen=", "--interval", "1s")
	waitUntilConverged := func() {
		harness.WaitUntil(t, "the declared user", func() bool {
			user, _ := f.airflow.FABUser("ci")
			return user.Password == "first-"+canary && strings.Join(user.Roles, " ") == "Op"
		})
	}
	waitUntilConverged()
	f.editUser("ci", func(user *airflowtest.FABUser) { user.Roles = []string{"Admin"} })
	waitUntilConverged()
	f.editUser("ci", func(user *airflowtest.FABUser) { user.Password = "edited" })
	service.Signal(syscall.SIGHUP) // otherwise the password is sent hourly
	waitUntilConverged()
}

func TestInvalidDeclarationsAreRefused(t *testing.T) {
	t.Parallel()
	damper := harness.New(t)
	for config, expectedMessage := range map[string]string{
		"roles: {a: {}}":                                                  "`permissions` is required",
		"roles: {a: {permissions: {Pools: []}}}":                          `the resource "Pools" has no action`,
		"roles: {a: {permissions: {Pools: [can read]}}}":                  `"can read" is not the name of an action`,
		"roles: {a/b: {permissions: {}}}":                                 "contains /",
		"roles: {damper.a: {permissions: {}}}":                            "reserved",
		"users: {a: {roles: [Op]}}":                                       "`email` is required",
		"users: {a: {email: a@b, roles: []}}":                             "write [Public]",
		"users: {a: {email: a@b, roles: Op, password: ''}}":               "`password` is empty",
		"users: {a: {email: a@b, roles: Op, password: '${PW}'}}":          "placeholder",
		"users: {a: {email: a@b, roles: Op}, A: {email: c@d, roles: Op}}": "letter case",
		"users: {a: {email: a@b, roles: Op}, b: {email: a@b, roles: Op}}": "`email` must be unique",
		"pools: {default_pool: {slots: 1, team: ml}}":                     "`team` cannot be set",
		"pools: {a: {slots: 1, team: " + strings.Repeat("x", 51) + "}}":   "at most 50 characters",
	} {
		damper.WriteFile("main.yaml", config+"\n")
		output := damper.ExpectExit(exitFailure, "validate", "-f", "main.yaml").Output()
		if !strings.Contains(output, expectedMessage) || !strings.Contains(output, "main.yaml:1") {
			t.Errorf("%s: expected the location and %q, actual %q", config, expectedMessage, output)
		}
	}
}
