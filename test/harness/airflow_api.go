package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Response is a response from Airflow's API.
type Response struct {
	Status int
	Body   string

	tb testing.TB
}

// Decode unmarshals the JSON body into target.
func (r Response) Decode(target any) {
	r.tb.Helper()
	requireNoError(r.tb, "decode "+r.Body, json.Unmarshal([]byte(r.Body), target))
}

// As returns a copy of the handle that authenticates as account.
func (a *Airflow) As(account Account) *Airflow {
	clone := *a
	clone.account = account
	return &clone
}

// Call sends an API request, and fails the test unless it succeeds. path, such as "/pools/etl", is relative to the
// API root of this version. body is JSON or empty.
func (a *Airflow) Call(method, path, body string) Response {
	a.tb.Helper()
	response := a.TryCall(method, path, body)
	if response.Status >= http.StatusMultipleChoices {
		a.tb.Fatalf("%s %s: status %d: %s", method, path, response.Status, response.Body)
	}
	return response
}

// TryCall is like [Airflow.Call], but also returns error responses.
func (a *Airflow) TryCall(method, path, body string) Response {
	a.tb.Helper()
	request := a.newRequest(method, fmt.Sprintf("/api/v%d%s", a.Version-1, path), body)
	if a.Version == 2 {
		request.SetBasicAuth(string(a.account), string(a.account))
	} else {
		request.Header.Set("Authorization", "Bearer "+a.IssueToken())
	}
	return a.sendRequest(request)
}

// IssueToken logs in to Airflow 3 and returns a new bearer token.
func (a *Airflow) IssueToken() string {
	a.tb.Helper()
	var login struct {
		Token string `json:"access_token"`
	}
	credentials := fmt.Sprintf(`{"username": %[1]q, "password": %[1]q}`, a.account)
	a.sendRequest(a.newRequest(http.MethodPost, "/auth/token", credentials)).Decode(&login)
	return login.Token
}

func (a *Airflow) newRequest(method, path, body string) *http.Request {
	a.tb.Helper()
	request, err := http.NewRequest(method, a.URL+path, strings.NewReader(body))
	requireNoError(a.tb, "create request", err)
	if body != "" { // Airflow 2 rejects an empty body with this content type
		request.Header.Set("Content-Type", "application/json")
	}
	request.Close = true // a keep-alive connection would break when the server restarts
	return request
}

func (a *Airflow) sendRequest(request *http.Request) Response {
	a.tb.Helper()
	client := http.Client{
		Timeout:       DefaultTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	requireNoError(a.tb, "call Airflow", err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	requireNoError(a.tb, "read Airflow's response", err)
	return Response{Status: response.StatusCode, Body: string(body), tb: a.tb}
}
