package faultproxy

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Step processes one exchange. To rewrite a request, edit Request in a step before [Forward]; to rewrite a
// response, edit Response in a step after it.
type Step func(*Exchange)

// Exchange is the request and response that the steps process.
type Exchange struct {
	Request  Request
	Response *Response // nil until a step sets it or forwards the request

	reverseProxy *httputil.ReverseProxy
	inbound      *http.Request
}

// Response is sent to the client after the last step.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Forward sends the request to the server and buffers the entire response. It completes the request even if the
// client disconnects, so it is unsuitable for unbounded streams.
func Forward(e *Exchange) {
	recorder := httptest.NewRecorder()
	e.forwardRequest(context.WithoutCancel(e.inbound.Context()), recorder)
	e.Response = &Response{Status: recorder.Code, Header: recorder.Header(), Body: recorder.Body.String()}
}

// Drop closes the connection without a response. No later step runs.
func Drop(*Exchange) { panic(http.ErrAbortHandler) }

// Stall blocks until the client cancels the request or the test ends. No later step runs.
func Stall(e *Exchange) {
	<-e.inbound.Context().Done()
	Drop(e)
}

// Latency delays the next step.
func Latency(delay time.Duration) Step {
	return func(e *Exchange) {
		select {
		case <-time.After(delay):
		case <-e.inbound.Context().Done():
			Drop(e)
		}
	}
}

// Call runs hook on the proxy's goroutine while the client waits.
func Call(hook func()) Step {
	return func(*Exchange) { hook() }
}

// Status responds with a JSON body.
func Status(status int, body string) Step {
	return newResponseStep(status, "Content-Type", "application/json", body)
}

// RetryAfter responds with a Retry-After header, in whole seconds.
func RetryAfter(status int, delay time.Duration) Step {
	return newResponseStep(status, "Retry-After", strconv.Itoa(int(delay.Seconds())), "")
}

// HTML responds with an HTML page, as a load balancer or a login gateway does.
func HTML(status int) Step {
	page := fmt.Sprintf("<!DOCTYPE html>\n<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status))
	return newResponseStep(status, "Content-Type", "text/html", page)
}

// Redirect responds with a redirect to location.
func Redirect(status int, location string) Step {
	return newResponseStep(status, "Location", location, "")
}

func newResponseStep(status int, header, value, body string) Step {
	return func(e *Exchange) {
		e.Response = &Response{Status: status, Header: http.Header{header: {value}}, Body: body}
	}
}

func (e *Exchange) writeResponse(w http.ResponseWriter) {
	if e.Response == nil {
		e.forwardRequest(e.inbound.Context(), w)
		return
	}
	maps.Copy(w.Header(), e.Response.Header)
	w.Header().Del("Content-Length") // a step may have changed the body
	w.WriteHeader(e.Response.Status)
	_, _ = io.WriteString(w, e.Response.Body) // a step may have killed the client
}

func (e *Exchange) forwardRequest(ctx context.Context, w http.ResponseWriter) {
	target, err := url.ParseRequestURI(e.Request.Path)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	target.RawQuery = e.Request.Query
	outbound := e.inbound.Clone(ctx)
	outbound.Method = e.Request.Method
	outbound.URL = target
	outbound.Header = e.Request.Header
	outbound.Body = io.NopCloser(strings.NewReader(e.Request.Body))
	outbound.ContentLength = int64(len(e.Request.Body))
	outbound.TransferEncoding = nil
	e.reverseProxy.ServeHTTP(w, outbound)
}
