//go:build live

package service_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	defaultServers = serverFactories{
		"airflow2": func(t *testing.T) airflowServer { return liveServer{harness.AcquireAirflow2(t)} },
		"airflow3": func(t *testing.T) airflowServer { return liveServer{harness.AcquireAirflow3(t)} },
	}
}

type liveServer struct{ *harness.Airflow }

func (l liveServer) baseURL() string { return l.URL }

func (l liveServer) seedDAG(dagID string, isPaused bool) {
	l.SeedDAGs(harness.DAG{ID: dagID, Paused: isPaused})
}

func (l liveServer) sendRequest(account, method, path, body string) {
	l.As(harness.Account(account)).Call(method, path, body)
}

func (l liveServer) issueToken(account string) string {
	if l.Version == 2 {
		return ""
	}
	return l.As(harness.Account(account)).IssueToken()
}

func (l liveServer) readValue(id string) string {
	kind, name, _ := strings.Cut(id, "/")
	return l.QueryValue(map[string]string{
		"pool":       "select slots from slot_pool where pool = $1",
		"variable":   "select val from variable where key = $1",
		"connection": "select password from connection where conn_id = $1",
		"dag":        "select is_paused from dag where dag_id = $1",
	}[kind], name)
}

func (l liveServer) pauseAsScheduler(dagID string) {
	l.ExecSQL(`with paused as (update dag set is_paused = true where dag_id = $1 returning dag_id)
		insert into log (dttm, event, owner, dag_id, extra) select now(), 'paused', 'scheduler', dag_id, '[(''is_paused'', True)]' from paused`, dagID)
}

func TestCLIEditsAndBatchPausesAreDetected(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.seedDAG("etl_a", false)
		f.airflow.seedDAG("other", false)
		f.writeConfig("{variables: {region: eu}, dags: {'*': {paused: false}}}")
		service := f.startService()
		f.airflow.sendRequest("admin", "PATCH", "/dags?dag_id_pattern=ETL_&update_mask=is_paused", `{"is_paused": true}`)
		service.waitForLogEntry("msg=paused", "id=dag/etl_a", "by=admin")
		f.airflow.(liveServer).RunCLI("variables", "set", "region", "hunter")
		service.waitForLogEntry("msg=updated", "id=variable/region", "by=")
		f.assertValues("variable/region", "eu", "dag/etl_a", "true", "dag/other", "false")
		service.stopAndVerify()
	})
}

// Airflow 2's web UI posts forms, whose audit events have a different format from the API's.
func TestAirflow2WebUIEditsAreDetected(t *testing.T) {
	runOnServers(t, serverFactories{"airflow2": defaultServers["airflow2"]}, func(f *fixture) {
		f.airflow.seedDAG("nightly", false)
		f.writeConfig("{pools: {etl: 8}, variables: {region: eu}, dags: {nightly: {paused: false}}}")
		service := f.startService()
		database := f.airflow.(liveServer)
		var csrfToken string
		browser := &http.Client{}
		browser.Jar, _ = cookiejar.New(nil)
		readCSRFToken := func(resp *http.Response, err error) {
			requireNoError(f.t, err)
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				f.t.Fatalf("%s: status %d, expected 200", resp.Request.URL, resp.StatusCode)
			}
			page, _ := io.ReadAll(resp.Body)
			if match := regexp.MustCompile(`name="csrf_token"[^>]*value="([^"]+)"`).FindSubmatch(page); match != nil {
				csrfToken = string(match[1])
			}
		}
		postForm := func(path, form string) {
			values, _ := url.ParseQuery(form)
			values.Set("csrf_token", csrfToken)
			readCSRFToken(browser.PostForm(f.airflow.baseURL()+path, values))
		}
		readCSRFToken(browser.Get(f.airflow.baseURL() + "/login/"))
		postForm("/login/", "username=admin&password=admin")

		postForm("/variable/add", "key=damper.hold.pool/etl&val=2h slow warehouse")
		postForm("/pool/edit/"+database.QueryValue("select id from slot_pool where pool = 'etl'"), "pool=etl&slots=1")
		postForm("/variable/delete/"+database.QueryValue("select id from variable where key = 'region'"), "")
		service.waitForLogEntry("msg=created", "id=variable/region", "by=admin")
		postForm("/paused?dag_id=nightly&is_paused=false", "")
		service.waitForLogEntry("msg=paused", "id=dag/nightly", "by=admin")
		service.waitForLogEntry("msg=held", "id=pool/etl", "reason=slow warehouse")
		f.assertValues("pool/etl", "1", "variable/region", "eu", "dag/nightly", "true")
	})
}

// This test uses one Airflow version only, because it can wait up to a minute for the window.
func TestPoolAndDAGWindowsOpenOnSchedule(t *testing.T) {
	runOnServers(t, serverFactories{"airflow3": defaultServers["airflow3"]}, func(f *fixture) {
		f.airflow.seedDAG("nightly", true)
		opensAt, window := buildNextWindow()
		f.writeConfig("{pools: {etl: {slots: 8, during: [{" + window + ", slots: 48}]}}, dags: {nightly: {paused: true, during: [{" + window + ", paused: false}]}}}")
		service := f.startService()
		f.waitForValues("pool/etl", "48", "dag/nightly", "false")
		service.waitForLogEntry("msg=updated", "id=pool/etl", "cause=window")
		service.waitForLogEntry("msg=updated", "id=dag/nightly", "cause=window")
		if time.Now().Before(opensAt) || strings.Contains(service.Output(), "drift") {
			f.t.Errorf("a window opened before %s, or was logged as drift", opensAt)
		}
	})
}

// buildNextWindow returns a window that opens at the first full minute at least 8 s from now, which allows time for a
// service to start.
func buildNextWindow() (opensAt time.Time, yaml string) {
	opensAt = time.Now().Add(8 * time.Second).UTC().Truncate(time.Minute).Add(time.Minute)
	const cronLayout = "4 15 * * *"
	return opensAt, fmt.Sprintf("from: %q, until: %q", opensAt.Format(cronLayout), opensAt.Add(time.Hour).Format(cronLayout))
}
