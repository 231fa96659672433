package airflow_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// authCounts counts requests by authentication method.
type authCounts struct{ formLogins, basicAuthRequests, cookieRequests atomic.Int32 }

// startLoginFormProxy starts a proxy that adds a login form to a fake Airflow 2.
// If cookieStatus is not 0, the proxy returns that status for every request with a cookie.
func startLoginFormProxy(t *testing.T, cookieStatus int) (*authCounts, airflow.Config) {
	server := airflowtest.New(t, 2)
	counts := &authCounts{}
	config := server.Config()
	config.URL = startServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/login/" && r.Method == http.MethodGet:
			fmt.Fprint(w, `<input name="csrf_token" type="hidden" value="c">`)
			return
		case r.URL.Path == "/login/":
			counts.formLogins.Add(1)
			if r.FormValue("password") != server.Config().Password.Reveal() {
				http.Redirect(w, r, "/login/", http.StatusFound)
				return
			}
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "s", Path: "/"})
			http.Redirect(w, r, "/home", http.StatusFound)
			return
		case r.Header.Get("Authorization") != "":
			counts.basicAuthRequests.Add(1)
		case r.Header.Get("Cookie") != "" && cookieStatus != 0:
			w.WriteHeader(cookieStatus)
			return
		case r.Header.Get("Cookie") != "":
			counts.cookieRequests.Add(1)
			r.SetBasicAuth(server.Config().Username, server.Config().Password.Reveal())
		}
		server.ServeHTTP(w, r)
	})
	return counts, config
}

func (counts *authCounts) String() string {
	return fmt.Sprintf("%d passwords, %d logins, %d cookies", counts.basicAuthRequests.Load(), counts.formLogins.Load(), counts.cookieRequests.Load())
}

func TestWebSessionOpensAboveRequestThreshold(t *testing.T) {
	for name, test := range map[string]struct {
		objectCount, requestCount, cookieStatus int
		expected                                string
	}{
		"below the threshold":      {10, 5, 0, "5 passwords, 0 logins, 0 cookies"},
		"above the threshold":      {10, 20, 0, "8 passwords, 1 logins, 12 cookies"},
		"many objects":             {1000, 20, 0, "0 passwords, 1 logins, 20 cookies"},
		"cookie is rejected":       {1000, 20, http.StatusUnauthorized, "20 passwords, 1 logins, 0 cookies"},
		"cookie lacks permissions": {1000, 20, http.StatusForbidden, "20 passwords, 1 logins, 0 cookies"},
	} {
		t.Run(name, func(t *testing.T) {
			counts, config := startLoginFormProxy(t, test.cookieStatus)
			config.ExpectedObjectCount = test.objectCount
			client := newClient(t, config)
			for range test.requestCount {
				_, err := client.ListPools(t.Context())
				requireNoError(t, err)
			}
			assertEqual(t, "request counts", counts.String(), test.expected)
		})
	}
}

func TestWrongPasswordIsNotTriedByEveryRequest(t *testing.T) {
	counts, config := startLoginFormProxy(t, 0)
	config.Password = newSecret(secretValue)
	client := newClient(t, config)
	for _, err := range client.SetPaused(t.Context(), generateNames("dag", 100), true) {
		assertError(t, err, airflow.ErrUnauthorized, "check the username and password")
	}
	if counts.formLogins.Load() != 1 || counts.basicAuthRequests.Load() > 20 {
		t.Errorf("100 writes caused %s; expected 1 login and at most 20 passwords", counts)
	}
}

func TestUnavailableLoginFormFallsBackToBasicAuth(t *testing.T) {
	server := airflowtest.New(t, 2)
	injectFault(server, allRequests, http.MethodGet, "/login/", respondWithHTML(http.StatusTooManyRequests))
	ids := generateNames("dag", 20)
	server.SetDAGs(mapSlice(ids, func(id string) airflowtest.DAG { return airflowtest.DAG{ID: id} })...)
	requireNoError(t, server.Client().SetPaused(t.Context(), ids, true)...)
	assertEqual(t, "login form request count", countRequests(server, "GET /login/"), 1)
}
