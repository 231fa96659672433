//go:build bench

package bench_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/test/harness"
)

const accountName = string(harness.Service)

var errNotFound = errors.New("not found")

// apiClient sends plain HTTP requests. It does not retry, and checks only the status code.
type apiClient struct {
	httpClient  *http.Client
	baseURL     string
	concurrency int
	authorize   func(*http.Request)
}

// newAPIClient starts with an empty connection pool, as a new process does.
func newAPIClient(baseURL string, concurrency int) *apiClient {
	transport := &http.Transport{MaxConnsPerHost: concurrency, MaxIdleConnsPerHost: concurrency, DisableCompression: true}
	return &apiClient{
		httpClient:  &http.Client{Transport: transport},
		baseURL:     baseURL,
		concurrency: concurrency,
		authorize:   func(*http.Request) {},
	}
}

func (c *apiClient) closeConnections() { c.httpClient.CloseIdleConnections() }

// runConcurrently calls task for each index below count, within the client's concurrency limit.
func (c *apiClient) runConcurrently(count int, task func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(c.concurrency)
	for i := range count {
		group.Go(func() error { return task(i) })
	}
	return group.Wait()
}

func (c *apiClient) fetchBody(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, c.baseURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	c.authorize(request)
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = fmt.Errorf("%s %s: %w", method, path, errNotFound)
	case response.StatusCode >= http.StatusMultipleChoices:
		err = fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, responseBody)
	}
	return responseBody, err
}

func (c *apiClient) sendRequest(method, path, body string) error {
	_, err := c.fetchBody(method, path, body)
	return err
}

func (c *apiClient) fetchJSON[T any](method, path, body string, target *T) error {
	responseBody, err := c.fetchBody(method, path, body)
	return cmp.Or(err, json.Unmarshal(responseBody, target))
}

// logIn requests a token from Airflow 3. On Airflow 2, each request uses basic authentication instead.
func logIn(serverURL string, version, concurrency int) (*apiClient, error) {
	client := newAPIClient(serverURL, concurrency)
	if version == 2 {
		client.authorize = func(r *http.Request) { r.SetBasicAuth(accountName, accountName) }
		client.baseURL += "/api/v1"
		return client, nil
	}
	var login struct {
		Token string `json:"access_token"`
	}
	err := client.fetchJSON("POST", "/auth/token", fmt.Sprintf(`{"username": %[1]q, "password": %[1]q}`, accountName), &login)
	client.authorize = func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+login.Token) }
	client.baseURL += "/api/v2"
	return client, err
}

var csrfTokenPattern = regexp.MustCompile(`name="csrf_token"[^>]* value="([^"]+)"`)

// logInWithForm obtains Airflow 2's session cookie, so that the server does not hash the password for each request.
func logInWithForm(serverURL string, concurrency int) (*apiClient, error) {
	client := newAPIClient(serverURL, concurrency)
	client.httpClient.Jar, _ = cookiejar.New(nil)
	client.httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	page, err := client.fetchBody("GET", "/login/", "")
	match := csrfTokenPattern.FindSubmatch(page)
	if match == nil {
		return nil, cmp.Or(err, errors.New("GET /login/: the response has no csrf_token field"))
	}
	form := url.Values{"csrf_token": {string(match[1])}, "username": {accountName}, "password": {accountName}}
	response, err := client.httpClient.PostForm(serverURL+"/login/", form)
	if err != nil {
		return nil, err
	}
	client.baseURL += "/api/v1"
	return client, response.Body.Close()
}
