// Package alertstest provides fake receivers on loopback, and helpers for tests of alerts.
package alertstest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/alerts/model"
)

// Request is a request that a Receiver received.
type Request struct {
	Path, Query string
	Header      http.Header
	Body        string
	IsAccepted  bool
}

// Receiver is an HTTP server that records requests. It accepts every request unless SetHandler overrides that.
type Receiver struct {
	URL string
	tb  testing.TB

	mu       sync.Mutex
	handler  http.HandlerFunc
	requests []Request
}

// New starts a Receiver that runs until the test ends.
func New(tb testing.TB) *Receiver {
	receiver := &Receiver{tb: tb}
	server := httptest.NewServer(http.HandlerFunc(receiver.handleRequest))
	tb.Cleanup(server.Close)
	receiver.URL = server.URL
	return receiver
}

func (r *Receiver) handleRequest(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // a sender that is killed leaves a partial body
	r.mu.Lock()
	handler := r.handler
	r.requests = append(r.requests, Request{
		Path: request.URL.Path, Query: request.URL.RawQuery, Header: request.Header, Body: string(body), IsAccepted: handler == nil,
	})
	r.mu.Unlock()
	if handler != nil {
		handler(w, request)
		return
	}
	_, _ = io.WriteString(w, `{"ok": true}`)
}

// SetHandler passes later requests to handler, and records them as not accepted. A nil handler restores the default.
func (r *Receiver) SetHandler(handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = handler
}

// RejectRequests responds to later requests with statusCode.
func (r *Receiver) RejectRequests(statusCode int) {
	r.SetHandler(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(statusCode) })
}

// Requests returns all recorded requests, accepted or not.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.requests)
}

// Events returns the webhook events that were accepted at path.
func (r *Receiver) Events(path string) []model.Event {
	var events []model.Event
	for _, request := range r.Requests() {
		if !request.IsAccepted || request.Path != path {
			continue
		}
		var event model.Event
		if err := json.Unmarshal([]byte(request.Body), &event); err != nil {
			r.tb.Errorf("decode webhook body %s: %v", request.Body, err)
		}
		events = append(events, event)
	}
	return events
}

// FormatEvents returns the Events at path as "TYPE STATUS SUBJECT". The subject is an object ID, DAG/RUN, or DAG/RUN/TASK.
func (r *Receiver) FormatEvents(path string) []string {
	var lines []string
	for _, event := range r.Events(path) {
		subject := event.Object
		if event.Run != "" {
			subject = event.DAG + "/" + event.Run
		}
		if event.Task != "" {
			subject += "/" + event.Task
		}
		lines = append(lines, string(event.Type)+" "+string(event.Status)+" "+subject)
	}
	return lines
}
