package airflow_test

import (
	"net/http"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

const loginRequest = "POST /auth/token"

func TestRejectedTokenCausesOneLogin(t *testing.T) {
	server := airflowtest.New(t, 3)
	ids := generateNames("dag", 40)
	server.SetDAGs(mapSlice(ids, func(id string) airflowtest.DAG { return airflowtest.DAG{ID: id} })...)
	client := server.Client()
	for i, invalidateTokens := range []func(){func() {}, server.ExpireTokens, server.ChangeSigningKey, server.ExpireTokens} {
		invalidateTokens()
		requireNoError(t, client.SetPaused(t.Context(), ids, true)...)
		assertEqual(t, "login count", countRequests(server, loginRequest), i+1)
	}
}

func TestLoginCountIsBoundedOnAuthFailure(t *testing.T) {
	for name, test := range map[string]struct {
		injectFailure  func(*airflowtest.Server, *airflow.Config)
		expectedLogins int
		expectedErr    error
	}{
		"wrong password":            {func(_ *airflowtest.Server, config *airflow.Config) { config.Password = newSecret(secretValue) }, 1, airflow.ErrUnauthorized},
		"tokens expire immediately": {func(server *airflowtest.Server, _ *airflow.Config) { server.SetTokenTTL(0) }, 2, airflow.ErrUnauthorized},
		"missing permission":        {func(server *airflowtest.Server, _ *airflow.Config) { server.SetRole("damper", airflowtest.Viewer) }, 1, airflow.ErrForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			server := airflowtest.New(t, 3)
			config := server.Config()
			test.injectFailure(server, &config)
			for _, err := range newClient(t, config).SetPaused(t.Context(), generateNames("dag", 40), true) {
				assertError(t, err, test.expectedErr, "")
			}
			assertEqual(t, "login count", countRequests(server, loginRequest), test.expectedLogins)
		})
	}
}

func TestVersionDetectionLogsInBehindGateway(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		token := server.IssueToken("damper")
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Authorization") != "Bearer "+token {
				http.Redirect(w, r, "/sign-in", http.StatusFound)
				return
			}
			next.ServeHTTP(w, r)
		})
		_, err := newClient(t, airflow.Config{URL: server.URL, Token: newSecret(token + "\r\n")}).ListPools(t.Context())
		requireNoError(t, err)
		_, err = newClient(t, airflow.Config{URL: server.URL, Token: newSecret(secretValue)}).ListPools(t.Context())
		assertError(t, err, airflow.ErrUnauthorized, "the token is invalid")
	})
}

func TestEmailAddressIsNotReportedAsAccount(t *testing.T) {
	airflowtest.ForEachProfile(t, func(t *testing.T, server *airflowtest.Server) {
		config := server.Config()
		config.Username += airflowtest.EmailSuffix
		client := newClient(t, config)
		requireNoError(t, client.CreatePools(t.Context(), []airflow.Pool{{Name: "etl", Slots: 1}})...)
		actual, err := client.GetAccount(t.Context())
		requireNoError(t, err)
		expected := ""
		if server.Profile.HasCurrentUser {
			expected = server.Events()[0].Owner
		}
		assertEqual(t, "account and username", []string{actual, client.Username()}, []string{expected, ""})
	})
}
