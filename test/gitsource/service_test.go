//go:build live

package gitsource_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

// alertReceiver is a webhook that keeps the bodies of its requests.
type alertReceiver struct {
	mu     sync.Mutex
	bodies string
}

func (r *alertReceiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bodies += string(body)
}

// waitForAlert discards the bodies up to the first one that contains text.
func (r *alertReceiver) waitForAlert(t *testing.T, text string) {
	t.Helper()
	harness.WaitUntil(t, "an alert with "+text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		_, rest, found := strings.Cut(r.bodies, text)
		if found {
			r.bodies = rest
		}
		return found
	})
}

func TestServiceKeepsLastValidCommit(t *testing.T) {
	airflow := harness.AcquireAirflow3(t)
	damper := harness.New(t, airflow)
	receiver := &alertReceiver{}
	webhook := httptest.NewServer(receiver)
	defer webhook.Close()
	repository := gittest.New(t)
	server := serveHTTPS(damper, repository)
	secretPath := damper.WriteFile("secrets/token", "first-secret")
	repository.Commit(files{
		"state/main.yaml": "owner: team\nalerts: {team: {webhook: '" + webhook.URL + "', events: [config_invalid]}}\n" +
			"variables: {api_token: '${file:" + secretPath + "}'}",
		"state/pools.yaml": "pools: {etl: 1}",
	})
	address := harness.FindFreeAddress(t)
	page := "http://" + address
	service := damper.Start("--git", server.RepositoryURL, "--git-interval", "100ms", "-f", "state", "--listen", address)
	waitForValue := func(query, expected string) {
		t.Helper()
		harness.WaitUntil(t, query+" to return "+expected, func() bool {
			rows := airflow.ExecSQL(query)
			return len(rows) == 1 && rows[0][0] == expected
		})
	}
	const slotsQuery = "select slots from slot_pool where pool = 'etl'"
	waitForValue(slotsQuery, "1")
	repository.Commit(files{"state/pools.yaml": "pools: {etl: 2}"})
	waitForValue(slotsQuery, "2")
	service.WaitForOutput(repository.Commit(files{"README.md": "changes no loaded file"}))

	invalidCommit := repository.Commit(files{"state/pools.yaml": "pools: {etl: many}"})
	waitForBody(t, page+"/metrics", "\ndamper_files_broken 1")
	assertContains(t, getBody(page), invalidCommit, "<code>state/pools.yaml:1:")
	receiver.waitForAlert(t, invalidCommit)
	airflow.Call(http.MethodPatch, "/pools/etl?update_mask=slots", `{"slots": 9}`)
	waitForValue(slotsQuery, "2")
	repository.Commit(files{"state/pools.yaml": "pools: {etl: 3}"})
	waitForValue(slotsQuery, "3")
	receiver.waitForAlert(t, "configuration is valid")

	server.IsDown.Store(true)
	waitForBody(t, page+"/metrics", "\ndamper_git_fetch_failing 1")
	assertContains(t, getBody(page), "The git repository cannot be fetched", "HTTP 503")
	assertContains(t, getBody(page+"/api/status"), `"fetch_error":"fetch `+server.RepositoryURL)
	receiver.waitForAlert(t, "cannot fetch its configuration")
	repository.Commit(files{"state/pools.yaml": "pools: {etl: 4}"})
	damper.WriteFile("secrets/token", "second-secret")
	waitForValue("select val from variable where key = 'api_token'", "second-secret")
	waitForValue(slotsQuery, "3")
	server.IsDown.Store(false)
	waitForValue(slotsQuery, "4")
	waitForBody(t, page+"/metrics", "\ndamper_git_fetch_failing 0")
	receiver.waitForAlert(t, "configuration is valid")

	if result := service.Stop(); result.Code != 0 || strings.Contains(result.Output(), gittest.Token) {
		t.Errorf("exit code = %d, expected 0 and no token in:\n%s", result.Code, result.Output())
	}
}

func TestServiceFollowsHeadOfWorkTree(t *testing.T) {
	damper := harness.New(t, harness.AcquireAirflow3(t))
	repository := gittest.New(t)
	first := repository.Commit(files{"main.yaml": "pools: {etl: 1}"})
	service := damper.Start("-f", repository.Path("main.yaml"), "--observe", "--listen", "")
	service.WaitForOutput(first)
	service.WaitForOutput(repository.Commit(nil))
}
