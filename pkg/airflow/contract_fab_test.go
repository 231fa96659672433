package airflow_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

var (
	readPools     = airflow.Permission{Resource: "Pools", Action: "can_read"}
	readVariables = airflow.Permission{Resource: "Variables", Action: "can_read"}
)

// testFAB expects the simple auth manager on Airflow 3, which the lab has.
func testFAB(t *testing.T, target backend) {
	if target.major == 2 {
		testFABAPI(t, target, false)
		return
	}
	_, rolesErr := target.newClient(t).ListRoles(t.Context())
	_, usersErr := target.newClient(t).ListUsers(t.Context())
	assertError(t, rolesErr, airflow.ErrNoFAB, "list roles")
	assertError(t, usersErr, airflow.ErrNoFAB, "list users")
}

func TestFABOnFakeAirflow3(t *testing.T) {
	for version, canRevoke := range map[string]bool{airflowtest.FABAddOnly: false, airflowtest.FABReplacing: true} {
		t.Run(version, func(t *testing.T) {
			server := airflowtest.New(t, 3)
			server.EnableFAB(version)
			testFABAPI(t, newFakeBackend(server), canRevoke)
		})
	}
}

func testFABAPI(t *testing.T, target backend, canRevoke bool) {
	client := target.newClient(t)
	removeObjects := func() { // the lab's reset keeps roles and users
		ctx := context.WithoutCancel(t.Context())
		requireNoError(t, client.DeleteUsers(ctx, []string{"Contract user", "contract_other"})...)
		requireNoError(t, client.DeleteRole(ctx, "contract role?"), client.DeleteRole(ctx, "contract_renamed"))
	}
	removeObjects()
	t.Cleanup(removeObjects)
	testFABRoles(t, client, canRevoke)
	testFABUsers(t, target, client)

	_, err := target.newClientAs(t, "op", "op").ListRoles(t.Context())
	assertError(t, err, airflow.ErrForbidden, "list roles")
}

func testFABRoles(t *testing.T, client *airflow.Client, expectedCanRevoke bool) {
	ctx := t.Context()
	role := airflow.Role{Name: "contract role?"}
	_, err := client.GetRole(ctx, role.Name)
	assertError(t, err, airflow.ErrNotFound, role.Name)
	assertError(t, client.UpdateRole(ctx, role), airflow.ErrNotFound, "")
	requireNoError(t, client.CreateRole(ctx, role))
	assertError(t, client.CreateRole(ctx, role), airflow.ErrExists, "")

	for _, permission := range []airflow.Permission{{Resource: "DAG:absent", Action: "can_read"}, {Resource: "Pools", Action: "can_absent"}} {
		err := client.UpdateRole(ctx, airflow.Role{Name: role.Name, Permissions: []airflow.Permission{permission}})
		assertEqual(t, "the status of "+permission.String(), airflow.StatusCode(err), http.StatusBadRequest)
	}
	role.Permissions = []airflow.Permission{readPools, readVariables}
	requireNoError(t, client.UpdateRole(ctx, role))
	roles, err := client.ListRoles(ctx)
	requireNoError(t, err)
	assertEqual(t, "the newest role", roles[len(roles)-1], role)

	canRevoke, err := client.CanRevokePermissions(ctx)
	requireNoError(t, err)
	assertEqual(t, "CanRevokePermissions", canRevoke, expectedCanRevoke)
	revokeErr := client.UpdateRole(ctx, airflow.Role{Name: role.Name, Permissions: []airflow.Permission{readPools}})
	assertEqual(t, "the revocation succeeded", revokeErr == nil, expectedCanRevoke)
}

func testFABUsers(t *testing.T, target backend, client *airflow.Client) {
	ctx := t.Context()
	user := airflow.User{Username: "Contract user", Email: "contract@example.com", FirstName: "First", LastName: "Last", Roles: []string{"Viewer", "contract role?"}}
	assertStoredUser := func() {
		t.Helper()
		stored, err := client.GetUser(ctx, "contract USER")
		requireNoError(t, err)
		assertEqual(t, "the stored user", stored, user)
	}
	checkLogin := func(password string) error {
		_, err := target.newClientAs(t, user.Email, password).ListPools(ctx)
		return err
	}
	created := user
	created.Password = new(newSecret("first password"))
	requireNoError(t, client.CreateUsers(ctx, []airflow.User{created})...)
	assertStoredUser()
	created.Username = "contract_other"
	assertError(t, client.CreateUsers(ctx, []airflow.User{created})[0], airflow.ErrExists, "")

	requireNoError(t, client.UpdateUsers(ctx, []airflow.User{{Username: user.Username, LastName: "Changed"}})...)
	user.LastName = "Changed"
	assertStoredUser()
	requireNoError(t, checkLogin("first password"))
	requireNoError(t, client.UpdateUsers(ctx, []airflow.User{{Username: user.Username, Password: new(newSecret("second password"))}})...)
	assertStoredUser()
	requireNoError(t, checkLogin("second password"))
	assertError(t, checkLogin("first password"), airflow.ErrUnauthorized, "")
	err := client.UpdateUsers(ctx, []airflow.User{{Username: user.Username, Roles: []string{"absent"}}})[0]
	assertEqual(t, "the status of an unknown role", airflow.StatusCode(err), http.StatusBadRequest)

	requireNoError(t, client.RenameRole(ctx, "contract role?", "contract_renamed"))
	user.Roles = []string{"Viewer", "contract_renamed"}
	assertStoredUser()
	renamed, err := client.GetRole(ctx, "contract_renamed")
	requireNoError(t, err)
	assertEqual(t, "the first permission after a rename", renamed.Permissions[:1], []airflow.Permission{readPools})
	requireNoError(t, client.DeleteRole(ctx, "contract_renamed"))
	user.Roles = []string{"Viewer"}
	assertStoredUser()

	users, err := client.ListUsers(ctx)
	requireNoError(t, err)
	assertEqual(t, "the newest user", users[len(users)-1], user)
	ownUsers, err := client.FindOwnUsers(ctx, users, []string{"OP"})
	requireNoError(t, err)
	assertEqual(t, "the own users", mapSlice(ownUsers, func(own airflow.User) string { return own.Username }), []string{"damper", "op"})
}
