package airflow_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func TestBulkRequestsExcludeSecrets(t *testing.T) {
	server := airflowtest.New(t, 3)
	variables := append(newVariables(generateNames("v", 600), "v", ""), airflow.Variable{Key: "dsn", Value: newSecret(secretValue)})
	requireNoError(t, server.Client().CreateVariables(t.Context(), variables)...)
	assertEqual(t, "stored variable count", len(server.Variables()), len(variables))
	assertEqual(t, "writes", mapSlice(server.Writes(), airflowtest.Request.String), []string{"PATCH /variables", "PATCH /variables", "PATCH /variables", "POST /variables"})
	for _, write := range server.Writes()[:3] {
		if strings.Contains(write.Body, secretValue) {
			t.Error("bulk request body contains the secret")
		}
	}
}

func TestOneFailedWriteDoesNotAbortOthers(t *testing.T) {
	server := airflowtest.New(t, 3)
	addVariables(server, []string{"existing"})
	errs := server.Client().CreateVariables(t.Context(), newVariables([]string{"a", "existing", "", "b"}, "new", ""))
	requireNoError(t, errs[0], errs[3])
	assertError(t, errs[1], airflow.ErrExists, "exists")
	assertError(t, errs[2], airflow.ErrUnsupported, "empty")
	assertEqual(t, "variables", server.Variables(), []airflowtest.Variable{{Key: "existing", Value: "v"}, {Key: "a", Value: "new"}, {Key: "b", Value: "new"}})
}

func TestFailedBulkRequestFallsBackToIndividualRequests(t *testing.T) {
	for name, fault := range map[string]airflowtest.Interceptor{
		"rejected":        respondWithHTML(http.StatusUnprocessableEntity),
		"too large":       respondWithHTML(http.StatusRequestEntityTooLarge),
		"errors in a 200": respondWith(http.StatusOK, "application/json", `{"create": {"success": [], "errors": [{"error": "no"}]}}`),
		"lost response":   failAfterCommit(closeConnection),
	} {
		t.Run(name, func(t *testing.T) {
			server := airflowtest.New(t, 3)
			injectFault(server, allRequests, http.MethodPatch, "/variables", fault)
			requireNoError(t, server.Client().CreateVariables(t.Context(), newVariables(generateNames("v", 3), "v", ""))...)
			assertEqual(t, "stored variable count", len(server.Variables()), 3)
		})
	}
}

// listWrites returns a call of each write method, for two objects so that Airflow 3 gets a bulk request first.
func listWrites(ctx context.Context, client *airflow.Client) map[string]func() []error {
	names := []string{"a", "b"}
	pools := mapSlice(names, func(name string) airflow.Pool { return airflow.Pool{Name: name, Slots: 2, Description: "new"} })
	variables := newVariables(names, "v", "new")
	connections := mapSlice(names, func(id string) airflow.Connection {
		return airflow.Connection{ID: id, Type: "http", Description: "new"}
	})
	return map[string]func() []error{
		"CreatePools":                  func() []error { return client.CreatePools(ctx, pools) },
		"UpdatePools":                  func() []error { return client.UpdatePools(ctx, pools) },
		"UpdatePoolDescriptions":       func() []error { return client.UpdatePoolDescriptions(ctx, pools) },
		"DeletePools":                  func() []error { return client.DeletePools(ctx, names) },
		"CreateVariables":              func() []error { return client.CreateVariables(ctx, variables) },
		"UpdateVariables":              func() []error { return client.UpdateVariables(ctx, variables) },
		"UpdateVariableDescriptions":   func() []error { return client.UpdateVariableDescriptions(ctx, variables) },
		"DeleteVariables":              func() []error { return client.DeleteVariables(ctx, names) },
		"CreateConnections":            func() []error { return client.CreateConnections(ctx, connections) },
		"UpdateConnections":            func() []error { return client.UpdateConnections(ctx, connections) },
		"UpdateConnectionDescriptions": func() []error { return client.UpdateConnectionDescriptions(ctx, connections) },
		"DeleteConnections":            func() []error { return client.DeleteConnections(ctx, names) },
		"SetPaused":                    func() []error { return client.SetPaused(ctx, names, true) },
	}
}

func TestWriteWithoutAirflowsResponseFails(t *testing.T) {
	const jsonType = "application/json"
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		writes := listWrites(t.Context(), server.Client())
		for name, fault := range map[string]airflowtest.Interceptor{
			"login page":     respondWithHTML(http.StatusOK),
			"error in a 200": respondWith(http.StatusOK, jsonType, `{"error": "session expired"}`),
			"empty 200":      respondWith(http.StatusOK, jsonType, ""),
			"202":            respondWith(http.StatusAccepted, jsonType, "{}"),
			"other object":   respondWith(http.StatusOK, jsonType, `{"name":"c","key":"c","connection_id":"c","dag_id":"c","slots":2,"is_paused":true,"description":"new"}`),
			"previous state": respondWith(http.StatusOK, jsonType, `{"name":"a","key":"a","connection_id":"a","dag_id":"a","slots":2,"is_paused":false,"description":"old"}`),
			"bulk result with errors": respondWith(http.StatusOK, jsonType,
				`{"create":{"success":["a","b"],"errors":[{}]},"update":{"success":["a","b"],"errors":[{}]},"delete":{"success":["a","b"]}}`),
			"gateway's 404":         respondWith(http.StatusNotFound, jsonType, `{"message": "no Route matched with those values"}`),
			"FastAPI proxy's 404":   respondWith(http.StatusNotFound, jsonType, `{"detail": "Not Found"}`),
			"gateway's problem 404": respondWith(http.StatusNotFound, "application/problem+json", `{"title": "Not Found", "status": 404}`),
		} {
			server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodGet || !strings.HasPrefix(r.URL.Path, "/api/") {
					next.ServeHTTP(w, r)
					return
				}
				fault(w, r, next)
			})
			for method, write := range writes {
				t.Run(name+"/"+method, func(t *testing.T) {
					for _, err := range write() {
						assertError(t, err, airflow.ErrNotAirflow, "proxy")
					}
				})
			}
		}
	})
}

func TestProxy404DoesNotProveAbsence(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		client := server.Client()
		injectFault(server, allRequests, http.MethodGet, "/etl", respondWith(http.StatusNotFound, "application/json", `{"detail": "Not Found"}`))
		_, poolErr := client.GetPool(t.Context(), "etl")
		_, variableErr := client.GetVariable(t.Context(), "etl")
		_, connectionErr := client.GetConnection(t.Context(), "etl")
		_, tasksErr := client.ListTaskPools(t.Context(), "etl")
		for _, err := range []error{poolErr, variableErr, connectionErr, tasksErr} {
			assertError(t, err, airflow.ErrNotAirflow, "proxy")
		}
	})
}

func TestIncludeDeferredIsOmittedBeforeAirflow27(t *testing.T) {
	server := airflowtest.New(t, 2)
	server.SetVersion("2.6.3+composer")
	client := server.Client()
	errs := client.CreatePools(t.Context(), []airflow.Pool{{Name: "a", Slots: 1}, {Name: "b", IncludeDeferred: true}})
	assertError(t, errs[1], airflow.ErrUnsupported, "requires Airflow 2.7")
	requireNoError(t, errs[0], client.UpdatePools(t.Context(), []airflow.Pool{{Name: "a", Slots: 2}})[0])
	assertEqual(t, "write count", len(server.Writes()), 2)
	for _, write := range server.Writes() {
		if strings.Contains(write.Body+write.Query.Encode(), "include_deferred") {
			t.Errorf("%s contains include_deferred", write)
		}
	}
}
