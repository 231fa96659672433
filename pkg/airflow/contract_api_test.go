package airflow_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// rawClient sends requests that airflow.Client never sends, so that the contract
// also compares the fake's responses to them with the real servers' responses.
type rawClient struct {
	t                *testing.T
	baseURL, account string
	token            string
}

func (b backend) newRawClient(t *testing.T, account string) rawClient {
	client := rawClient{t: t, baseURL: fmt.Sprintf("%s/api/v%d", b.url, b.major-1), account: account}
	if b.major == 3 {
		endpoint := airflow.Endpoint{HTTP: http.DefaultClient, URL: b.url}
		credential, err := endpoint.RequestToken(t.Context(), map[string]string{"username": account, "password": account})
		requireNoError(t, err)
		client.token = credential.Value.Reveal()
	}
	return client
}

// sendRequest sends request, such as "GET /pools", and returns the status and body. It does not follow redirects.
func (client rawClient) sendRequest(request, body string) (int, string) {
	client.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(client.t.Context(), method, client.baseURL+path, strings.NewReader(body))
	requireNoError(client.t, err)
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	req.SetBasicAuth(client.account, client.account)
	if client.token != "" {
		req.Header.Set("Authorization", client.token)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	requireNoError(client.t, err)
	responseBody, err := io.ReadAll(resp.Body)
	requireNoError(client.t, err, resp.Body.Close())
	return resp.StatusCode, string(responseBody)
}

func (client rawClient) getJSON(path string, target any) {
	client.t.Helper()
	status, responseBody := client.sendRequest("GET "+path, "")
	if status != http.StatusOK {
		client.t.Fatalf("GET %s: status %d: %s", path, status, responseBody)
	}
	requireNoError(client.t, json.Unmarshal([]byte(responseBody), target))
}

func testAPIEdgeCases(t *testing.T, target backend) {
	client := target.newRawClient(t, "admin")
	partialPoolStatus := http.StatusOK
	if target.profile.ValidatesWholePool {
		partialPoolStatus = http.StatusUnprocessableEntity
	}
	const bulkBody = `{"actions":[{"action":"create","entities":[{"key":"edge","value":"v"},{"key":"edge2","value":"v"}]}]}`
	for _, step := range []struct {
		request, body                  string
		airflow2Status, airflow3Status int
		expectedSubstring              string // of a successful response, with whitespace removed
	}{
		{"POST /pools", `{"name":"edge","slots":1,"include_deferred":true}`, 200, 201, ""},
		{"PATCH /pools/edge", `{"name":"edge","slots":2}`, 200, 422, `"include_deferred":false`},
		{"PATCH /pools/edge?update_mask=slots&update_mask=description", `{"name":"edge","slots":7,"description":"d","include_deferred":false}`, 200, 200, selectByVersion(target.major, `"slots":2`, `"slots":7`)},
		{"PATCH /pools/edge?update_mask=slots", `{"slots":8}`, 200, partialPoolStatus, ""},
		{"POST /pools", `{"name":"edge2","slots":1,"open_slots":1}`, 400, 422, ""},
		{"PATCH /pools/default_pool?update_mask=description", `{"description":"d"}`, 400, 400, ""},
		{"DELETE /pools/default_pool", "", 400, 400, ""},
		{"GET /pools?unknown=1", "", 400, 200, ""},
		{"GET /pools?order_by=unknown", "", 400, 400, ""},
		{"GET /pools?limit=0", "", 200, 200, selectByVersion(target.major, "default_pool", `"pools":[]`)},
		{"POST /variables", `{"key":"edge","value":"v","description":"d"}`, 200, 201, ""},
		{"POST /variables", `{"key":"edge","value":"w"}`, 200, 409, ""},
		{"GET /variables/edge", "", 200, 200, selectByVersion(target.major, `"description":null`, `"description":"d"`)},
		{"PATCH /variables/edge", `{"key":"edge","value":"v","description":null}`, 400, 200, ""},
		{"PATCH /variables/edge?update_mask=value", `{"key":"edge","value":"v"}`, 400, 200, ""},
		{"DELETE /variables/%2Fedge", "", 308, 404, ""},
		{"PATCH /variables", bulkBody, 405, 200, `"status_code":409`},
		{"GET /variables/edge2", "", 404, 404, ""},
		{"POST /connections", `{"connection_id":"a b","conn_type":"http"}`, 400, 422, ""},
		{"POST /connections", `{"connection_id":"edge","conn_type":"http","password":"loaded-once","extra":"{\"dsn\":\"u:loaded-once@h\",\"token\":\"kept\"}"}`, 200, 201, ""},
		{"PATCH /connections/edge", `{"connection_id":"edge","conn_type":"http","password":"***","extra":"{\"token\":\"***\"}"}`, 200, 200, ""},
		{"GET /dags/~/dagRuns/~/taskInstances?order_by=end_date", "", 400, 200, ""},
	} {
		status, responseBody := client.sendRequest(step.request, step.body)
		expected := selectByVersion(target.major, step.airflow2Status, step.airflow3Status)
		if status != expected {
			t.Errorf("%s %s: status %d, expected %d: %s", step.request, step.body, status, expected, responseBody)
		} else if status < 300 && !strings.Contains(strings.Join(strings.Fields(responseBody), ""), step.expectedSubstring) {
			t.Errorf("%s %s: response lacks %s: %s", step.request, step.body, step.expectedSubstring, responseBody)
		}
	}
	password, extra := target.getStoredSecrets("edge")
	assertEqual(t, "stored secrets after writing masked values", password+extra, selectByVersion(target.major, `***{"token":"***"}`, `loaded-once{"token": "kept"}`))

	status, _ := target.newRawClient(t, "viewer").sendRequest("GET /eventLogs", "")
	assertEqual(t, "status of GET /eventLogs as viewer", status, selectByVersion(target.major, http.StatusForbidden, http.StatusOK))
}
