//go:build live

package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
)

// A fault is the response of a server or an intermediate proxy to the matching requests. The fault lasts until the
// channel faultDone is closed.
type fault struct {
	name    string
	match   faultproxy.Match
	newStep func(ctx context.Context, faultDone <-chan struct{}) faultproxy.Step
}

var faults = []fault{
	{"429 with Retry-After", faultproxy.Any, chainSteps(faultproxy.RetryAfter(http.StatusTooManyRequests, time.Second))},
	{"500 after the commit", isRepairWrite, chainSteps(faultproxy.Forward, faultproxy.Status(http.StatusInternalServerError, "oops"))},
	{"HTML with 502", faultproxy.Any, chainSteps(faultproxy.HTML(http.StatusBadGateway))},
	{"HTML with 404", faultproxy.Any, chainSteps(faultproxy.HTML(http.StatusNotFound))},
	{"HTML with 200", faultproxy.Any, chainSteps(faultproxy.HTML(http.StatusOK))},
	{"truncated listings", isListing, chainSteps(faultproxy.Forward, truncateBody)},
	{"empty listings", isListing, chainSteps(respondWithEmptyList)},
	{"a stall", faultproxy.Any, newStallStep},
}

func chainSteps(sequence ...faultproxy.Step) func(context.Context, <-chan struct{}) faultproxy.Step {
	return func(context.Context, <-chan struct{}) faultproxy.Step {
		return func(e *faultproxy.Exchange) {
			for _, step := range sequence {
				step(e)
			}
		}
	}
}

// newStallStep blocks requests until the fault or the test ends, and then drops their connections.
func newStallStep(ctx context.Context, faultDone <-chan struct{}) faultproxy.Step {
	return func(e *faultproxy.Exchange) {
		select {
		case <-faultDone:
		case <-ctx.Done():
		}
		faultproxy.Drop(e)
	}
}

// isRepairWrite excludes requests for the leader lock, so that every match is part of a repair.
func isRepairWrite(r faultproxy.Request) bool {
	return faultproxy.Writes(r) && !strings.Contains(r.Query, "lock-")
}

var listPathPattern = regexp.MustCompile(`/(pools|variables|connections|dags|jobs|allocations|deployments|vars)$`)

func isListing(r faultproxy.Request) bool {
	return r.Method == http.MethodGet && listPathPattern.MatchString(r.Path) && !strings.Contains(r.Query, "wait=")
}

func truncateBody(e *faultproxy.Exchange) { e.Response.Body = e.Response.Body[:len(e.Response.Body)/2] }

// respondWithEmptyList returns a valid empty list, as a permission filter or a cache can.
func respondWithEmptyList(e *faultproxy.Exchange) {
	body := fmt.Sprintf(`{%q: [], "total_entries": 0}`, path.Base(e.Request.Path))
	if strings.HasPrefix(e.Request.Path, "/v1/") {
		body = "[]"
	}
	e.Response = &faultproxy.Response{Status: http.StatusOK, Body: body, Header: http.Header{
		"Content-Type": {"application/json"}, "X-Nomad-Index": {"1"}, "X-Nomad-Lastcontact": {"0"},
	}}
}
