package airflow_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func listVariableKeys(t *testing.T, client *airflow.Client) []string {
	t.Helper()
	variables, err := client.ListVariables(t.Context())
	requireNoError(t, err)
	return mapSlice(variables, func(variable airflow.Variable) string { return variable.Key })
}

// runAfterRequest serves a request, and calls action before the client receives the response.
func runAfterRequest(action func()) airflowtest.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		action()
	}
}

func TestEveryRowIsReadUnderAnyPageLimit(t *testing.T) {
	for _, size := range []struct{ rowCount, pageLimit int }{{0, 40}, {5, 1}, {5, 2}, {40, 40}, {41, 40}, {79, 40}, {230, 40}} {
		t.Run(fmt.Sprintf("%+v", size), func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				keys := generateNames("v", size.rowCount)
				addVariables(server, keys)
				server.SetPageLimit(size.pageLimit)
				assertEqual(t, "keys", listVariableKeys(t, server.Client()), keys)
			})
		})
	}
}

func TestEveryPoolIsReadUnderAnyPageLimit(t *testing.T) {
	for _, limit := range []int{1, 5, 10, 40, 100} {
		for _, poolCount := range []int{9, 10, 11, 19, 20, 201, 330} {
			server := airflowtest.New(t, 3)
			names := generateNames("p", poolCount-1)
			server.SetPools(mapSlice(names, func(name string) airflowtest.Pool { return airflowtest.Pool{Name: name} })...)
			server.SetPageLimit(limit)
			listedRows, err := server.Client().ListPools(t.Context())
			requireNoError(t, err)
			assertEqual(t, fmt.Sprintf("%d pools in pages of %d", poolCount, limit),
				mapSlice(listedRows, func(pool airflow.Pool) string { return pool.Name }), append([]string{airflow.DefaultPool}, names...))
		}
	}
}

func TestListThatChangesBetweenPagesIsReadAgain(t *testing.T) {
	keys := generateNames("v", 25)
	for name, change := range map[string]struct{ deletedKeys, insertedKeys []string }{
		"delete":            {deletedKeys: keys[:1]},
		"delete and insert": {deletedKeys: keys[:1], insertedKeys: []string{"z"}},
	} {
		t.Run(name, func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				addVariables(server, keys)
				server.SetPageLimit(10)
				injectFault(server, 1, http.MethodGet, "/variables", runAfterRequest(func() {
					server.RemoveVariables(change.deletedKeys...)
					addVariables(server, change.insertedKeys)
				}))
				assertEqual(t, "keys", listVariableKeys(t, server.Client()), slices.Concat(keys[1:], change.insertedKeys))
			})
		})
	}
}

func TestContinuouslyChangingListReturnsErrInconsistent(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		addVariables(server, generateNames("v", 25))
		server.SetPageLimit(10)
		var insertCount atomic.Int32
		injectFault(server, allRequests, http.MethodGet, "/variables", runAfterRequest(func() { addVariables(server, []string{fmt.Sprint("a", insertCount.Add(1))}) }))
		_, err := server.Client().ListVariables(t.Context())
		assertError(t, err, airflow.ErrInconsistent, "kept changing")
	})
}

func TestMalformedListResponseIsAnError(t *testing.T) {
	for name, test := range map[string]struct {
		interceptor airflowtest.Interceptor
		expectedErr error
	}{
		"login page":    {respondWithHTML(http.StatusOK), airflow.ErrNotAirflow},
		"no content":    {respondWithHTML(http.StatusNoContent), airflow.ErrNotAirflow},
		"different API": {respondWith(http.StatusOK, "application/json", `{"ok": true}`), airflow.ErrNotAirflow},
		"no total":      {respondWith(http.StatusOK, "application/json", `{"pools": []}`), airflow.ErrNotAirflow},
		"nulls":         {respondWith(http.StatusOK, "application/json", `{"pools": null, "total_entries": null}`), airflow.ErrNotAirflow},
		"missing rows":  {respondWith(http.StatusOK, "application/json", `{"pools": [], "total_entries": 3}`), airflow.ErrInconsistent},
	} {
		t.Run(name, func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				injectFault(server, allRequests, http.MethodGet, "/pools", test.interceptor)
				_, err := server.Client().ListPools(t.Context())
				assertError(t, err, test.expectedErr, "list pools")
			})
		})
	}
}

func TestListErrorNamesKnownCause(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		server.SetVariables(airflowtest.Variable{Key: "undecryptable", Undecryptable: true})
		server.SetPools(airflowtest.Pool{Name: "unlimited", Slots: -1})
		client := server.Client()
		listedRows, variablesErr := client.ListVariables(t.Context())
		_, poolsErr := client.ListPools(t.Context())
		if server.Major == 3 {
			requireNoError(t, poolsErr)
			assertError(t, variablesErr, airflow.ErrServer, "cannot decrypt")
			return
		}
		assertError(t, poolsErr, airflow.ErrServer, "slots: -1")
		assertEqual(t, "variables", listedRows, []airflow.Variable{{Key: "undecryptable", Unreadable: true}})
	})
}

func TestPartialListOmitsOnlyUnreadableRows(t *testing.T) {
	keys := generateNames("v", 230)
	for _, unreadableIndexes := range [][]int{{}, {0}, {229}, {99, 100, 101}, {3, 64, 150, 228}} {
		for _, pageLimit := range []int{100, 7} {
			server := airflowtest.New(t, 3)
			server.SetPageLimit(pageLimit)
			addVariables(server, keys)
			expected := slices.Clone(keys)
			for _, index := range slices.Backward(unreadableIndexes) {
				server.SetVariables(airflowtest.Variable{Key: keys[index], Undecryptable: true})
				expected = slices.Delete(expected, index, index+1)
			}
			list, err := server.Client().ListReadableVariables(t.Context())
			requireNoError(t, err)
			assertEqual(t, "readable variables", list.Objects, newVariables(expected, "v", ""))
			assertEqual(t, "unreadable row count", len(list.UnreadablePositions), len(unreadableIndexes))
		}
	}
}

func TestPartialListFailsIfServerFails(t *testing.T) {
	server := airflowtest.New(t, 3)
	server.SetVariables(mapSlice(generateNames("v", 11), func(key string) airflowtest.Variable { return airflowtest.Variable{Key: key, Undecryptable: true} })...)
	_, err := server.Client().ListReadableVariables(t.Context())
	assertError(t, err, airflow.ErrServer, "")
	injectFault(server, allRequests, http.MethodGet, "/pools", respondWithHTML(http.StatusInternalServerError))
	_, err = server.Client().ListReadablePools(t.Context())
	assertError(t, err, airflow.ErrServer, "")
}

func TestLockPoolDoesNotRestartList(t *testing.T) {
	server := airflowtest.New(t, 3)
	server.SetPools(mapSlice(generateNames("p", 25), func(name string) airflowtest.Pool { return airflowtest.Pool{Name: name} })...)
	server.SetPageLimit(10)
	addLock := sync.OnceFunc(func() { server.SetPools(airflowtest.Pool{Name: "damper.lock.1"}) })
	injectFault(server, allRequests, http.MethodGet, "/pools", runAfterRequest(addLock))
	pools, err := server.Client().ListPools(t.Context())
	requireNoError(t, err)
	assertEqual(t, "pool count", len(pools), 27)
	pageCount := len(slices.DeleteFunc(server.Requests(), func(r airflowtest.Request) bool { return !strings.HasSuffix(r.Path, "/pools") }))
	assertEqual(t, "page count", pageCount, 4)
}
