package faultproxy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fault "github.com/damper-ctl/damper/test/faultproxy"
)

// startEchoProxy returns a proxy for a server that echoes requests and counts them.
func startEchoProxy(t *testing.T) (*fault.Proxy, *atomic.Int32) {
	t.Helper()
	var servedCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		servedCount.Add(1)
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s", r.RequestURI, body)
	}))
	t.Cleanup(server.Close)
	return fault.Start(t, server.URL), &servedCount
}

// sendPost sends a POST and formats the response as one line.
func sendPost(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("x"))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "no response", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s%s%s", response.StatusCode, response.Header.Get("Retry-After"), response.Header.Get("Location"), body), err
}

func TestSteps(t *testing.T) {
	editRequest := func(e *fault.Exchange) { e.Request.Path, e.Request.Body = "/other", "longer" }
	editResponse := func(e *fault.Exchange) { e.Response.Body += " and more" }
	for name, test := range map[string]struct {
		steps               []fault.Step
		expectedPrefix      string
		expectedServedCount int32
	}{
		"unmodified":      {nil, "200 /a%2Fb/../c?q=%20 x", 1},
		"slow":            {[]fault.Step{fault.Latency(time.Millisecond)}, "200 /a%2Fb", 1},
		"throttled":       {[]fault.Step{fault.RetryAfter(429, 2*time.Second)}, "429 2", 0},
		"error page":      {[]fault.Step{fault.HTML(502)}, "502 <!DOCTYPE html>", 0},
		"redirected":      {[]fault.Step{fault.Redirect(308, "/b")}, "308 /b", 0},
		"committed":       {[]fault.Step{fault.Forward, fault.Status(500, "{}")}, "500 {}", 1},
		"request lost":    {[]fault.Step{fault.Drop}, "no response", 0},
		"response lost":   {[]fault.Step{fault.Forward, fault.Drop}, "no response", 1},
		"request edited":  {[]fault.Step{editRequest}, "200 /other?q=%20 longer", 1},
		"response edited": {[]fault.Step{fault.Forward, editResponse}, "200 /a%2Fb/../c?q=%20 x and more", 1},
	} {
		t.Run(name, func(t *testing.T) {
			proxy, servedCount := startEchoProxy(t)
			proxy.Always(fault.Any, test.steps...)
			actual, err := sendPost(t.Context(), proxy.URL+"/a%2Fb/../c?q=%20")
			if !strings.HasPrefix(actual, test.expectedPrefix) || servedCount.Load() != test.expectedServedCount {
				t.Errorf("response %q (%v) with %d requests served, expected %q with %d", actual, err, servedCount.Load(), test.expectedPrefix, test.expectedServedCount)
			}
		})
	}
}

func TestStallBlocksUntilClientCancels(t *testing.T) {
	proxy, servedCount := startEchoProxy(t)
	ctx, cancel := context.WithCancel(t.Context())
	proxy.Always(fault.Any, fault.Call(cancel), fault.Stall)
	if _, err := sendPost(ctx, proxy.URL); !errors.Is(err, context.Canceled) || servedCount.Load() != 0 {
		t.Errorf("error %v with %d requests served, expected context.Canceled with 0", err, servedCount.Load())
	}
}

func TestRulesCountOnlyMatchingRequests(t *testing.T) {
	proxy, _ := startEchoProxy(t)
	secondWriteRule := proxy.Nth(2, fault.Writes, fault.Status(500, ""))
	proxy.Times(1, fault.And(fault.Method("POST"), fault.Path("/plan"), fault.Body("x")), fault.Status(503, ""))
	proxy.Always(fault.Any, fault.Drop).Remove()

	var actual []string
	for _, path := range []string{"/auth/token", "/pools", "/v1/job/api/plan", "/v1/job/api/plan", "/v1/jobs", "/pools?a=b"} {
		response, _ := sendPost(t.Context(), proxy.URL+path)
		actual = append(actual, response[:3])
	}
	if expected := []string{"200", "200", "503", "200", "500", "200"}; !slices.Equal(actual, expected) || secondWriteRule.HitCount() != 1 {
		t.Errorf("statuses %v with %d hits, expected %v with 1", actual, secondWriteRule.HitCount(), expected)
	}
	const expectedWrites = "[POST /pools POST /v1/jobs POST /pools?a=b]"
	if actual := fmt.Sprint(proxy.Requests(fault.Writes)); actual != expectedWrites {
		t.Errorf("writes = %s, expected %s", actual, expectedWrites)
	}
	proxy.Reset()
	if actual := proxy.Requests(fault.Any); len(actual) != 0 {
		t.Errorf("requests after Reset = %v, expected none", actual)
	}
}
