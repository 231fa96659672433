package airflow_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/secret"
)

// callAllWrites calls every write method with one object and with two, and returns the errors.
func callAllWrites(t *testing.T, client *airflow.Client, value secret.Text) (errs []error) {
	ctx := t.Context()
	for _, names := range [][]string{{"a"}, {"b", "c"}} {
		pools := mapSlice(names, func(name string) airflow.Pool { return airflow.Pool{Name: name} })
		variables := mapSlice(names, func(key string) airflow.Variable { return airflow.Variable{Key: key, Value: value} })
		connections := mapSlice(names, func(id string) airflow.Connection { return airflow.Connection{ID: id, Type: "http", Host: value} })
		errs = slices.Concat(errs,
			client.CreatePools(ctx, pools), client.UpdatePools(ctx, pools), client.UpdatePoolDescriptions(ctx, pools), client.DeletePools(ctx, names),
			client.CreateVariables(ctx, variables), client.UpdateVariables(ctx, variables), client.UpdateVariableDescriptions(ctx, variables), client.DeleteVariables(ctx, names),
			client.CreateConnections(ctx, connections), client.UpdateConnections(ctx, connections), client.UpdateConnectionDescriptions(ctx, connections), client.DeleteConnections(ctx, names),
			client.SetPaused(ctx, names, true))
	}
	return errs
}

func addDAGs(server *airflowtest.Server) {
	server.SetDAGs(airflowtest.DAG{ID: "a"}, airflowtest.DAG{ID: "b"}, airflowtest.DAG{ID: "c"})
}

func TestReadOnlyClientSendsNoWrite(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		config := server.Config()
		config.ReadOnly = true
		client := newClient(t, config)
		_, err := client.ListPools(t.Context())
		requireNoError(t, err)
		for _, err := range callAllWrites(t, client, newPlainText("v")) {
			assertError(t, err, airflow.ErrReadOnly, "read-only")
		}
		assertEqual(t, "writes", server.Writes(), nil)
	})
}

func TestNoRedirectIsFollowed(t *testing.T) {
	for _, statusCode := range []int{http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect} {
		t.Run(fmt.Sprint(statusCode), func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				redirectTarget := startServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s followed the redirect", r.Method, r.URL) })
				client := server.Client()
				_, err := client.ListPools(t.Context())
				requireNoError(t, err)
				server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
					http.Redirect(w, r, redirectTarget+r.URL.Path+"?token="+secretValue, statusCode)
				})
				_, err = client.ListPools(t.Context())
				for _, err := range append(callAllWrites(t, client, newPlainText("v")), err) {
					assertError(t, err, airflow.ErrRedirect, redirectTarget)
				}
			})
		})
	}
}

func TestRequestsUsePathPrefixAndHeaders(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		addDAGs(server)
		config := server.Config()
		config.Headers = map[string]secret.Text{"X-Gateway-Key": newSecret(secretValue)}
		config.URL = startServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Gateway-Key") != secretValue {
				t.Errorf("%s %s lacks the X-Gateway-Key header", r.Method, r.URL)
			}
			http.StripPrefix("/team a/airflow", server).ServeHTTP(w, r)
		}) + "/team%20a/airflow/"
		requireNoError(t, callAllWrites(t, newClient(t, config), newPlainText("v"))...)
	})
}

func TestNewRejectsInvalidURLs(t *testing.T) {
	for url, expectedMessage := range map[string]string{
		"airflow.example.com":                               "expected an http or https URL",
		"ftp://airflow.example.com":                         "expected an http or https URL",
		"https://u:" + secretValue + "@airflow.example.com": "username or password",
		"https://u:" + secretValue + "%@example.com":        "expected an http or https URL",
		"https://airflow.example.com?token=" + secretValue:  "query",
	} {
		_, err := airflow.New(airflow.Config{URL: url})
		assertError(t, err, nil, expectedMessage)
	}
}

func TestEchoedSecretsAreRedacted(t *testing.T) {
	for name, bodyFormat := range map[string]string{
		"problem details":  `{"title": "Bad Request", "detail": %q}`,
		"validation error": `{"detail": [{"type": "value_error", "loc": ["body", "value"], "msg": %[1]q, "input": %[1]q}]}`,
		"no JSON":          `<pre>%s</pre>`,
	} {
		for _, statusCode := range []int{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError} {
			t.Run(fmt.Sprint(name, " ", statusCode), func(t *testing.T) {
				airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
					core, logs := observer.New(zap.DebugLevel)
					config := airflow.Config{URL: server.URL, Token: newSecret(secretValue + "-token"), InitialRetryDelay: 1, Logger: zap.New(core)}
					config.Headers = map[string]secret.Text{"X-Key": newSecret(secretValue + "-key")}
					client := newClient(t, config)
					_, err := client.GetVersion(t.Context())
					requireNoError(t, err)
					server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
						body, _ := io.ReadAll(r.Body)
						echo := fmt.Sprint(r.Header["Authorization"], r.Header["X-Key"], string(body))
						respondWith(statusCode, "application/json", fmt.Sprintf(bodyFormat, echo))(w, r, next)
					})
					for _, err := range callAllWrites(t, client, newSecret(secretValue)) {
						assertError(t, err, nil, fmt.Sprint("HTTP ", statusCode))
					}
					logText := fmt.Sprint(logs.All())
					if logs.Len() == 0 || strings.Contains(logText, secretValue) {
						t.Errorf("log is empty or contains the secret: %s", logText)
					}
				})
			})
		}
	}
}
