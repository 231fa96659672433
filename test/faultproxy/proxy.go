// Package faultproxy is a reverse proxy between damper and a server that records requests and injects faults.
//
// A rule matches requests and lists the steps to run for them, in order. If no step sets a response, the request
// is forwarded to the server.
//
//	proxy.Times(2, Reads, RetryAfter(429, time.Second))    // throttle two reads
//	proxy.Nth(3, Writes, Forward, Status(500, "oops"))     // fail a write that was committed
//	proxy.Nth(3, Writes, Forward, Drop)                    // lose its response
//	proxy.Nth(3, Writes, Call(kill), Drop)                 // crash damper before the write
//	proxy.Nth(3, Writes, Forward, Call(kill), Drop)        // and after it
package faultproxy

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"
)

// Proxy is a reverse proxy on loopback. It is safe for concurrent use.
type Proxy struct {
	URL string

	reverseProxy *httputil.ReverseProxy

	mu       sync.Mutex
	rules    []*Rule
	requests []Request
}

// Start runs a proxy for serverURL until the test ends.
func Start(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	target, err := url.Parse(serverURL)
	if err != nil {
		tb.Fatalf("start the fault proxy: %v", err)
	}
	p := &Proxy{reverseProxy: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host              // the server's own redirects then point to the proxy
			r.Out.Header.Del("Accept-Encoding") // steps read and edit uncompressed bodies
		},
		// Reusing a connection that the server has just closed would inject an unintended fault.
		Transport:     &http.Transport{DisableKeepAlives: true},
		FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}}
	listener := httptest.NewUnstartedServer(http.HandlerFunc(p.handleRequest))
	// Stalls and blocking queries must end with the test, or Close would wait for them.
	listener.Config.BaseContext = func(net.Listener) context.Context { return tb.Context() }
	listener.Start()
	tb.Cleanup(listener.Close)
	p.URL = listener.URL
	return p
}

// A Rule applies its steps to some of the requests that it matches.
type Rule struct {
	proxy                 *Proxy
	match                 Match
	steps                 []Step
	firstMatch, lastMatch int // the range of matches to apply the steps to, counted from 1
	matchCount, hitCount  int
}

// Always applies the steps to every matching request.
func (p *Proxy) Always(match Match, steps ...Step) *Rule {
	return p.addRule(1, math.MaxInt, match, steps)
}

// Times applies the steps to the next n matching requests.
func (p *Proxy) Times(n int, match Match, steps ...Step) *Rule { return p.addRule(1, n, match, steps) }

// Nth applies the steps to the nth matching request from now, counted from 1.
func (p *Proxy) Nth(n int, match Match, steps ...Step) *Rule { return p.addRule(n, n, match, steps) }

func (p *Proxy) addRule(firstMatch, lastMatch int, match Match, steps []Step) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	rule := &Rule{proxy: p, match: match, steps: steps, firstMatch: firstMatch, lastMatch: lastMatch}
	p.rules = append(p.rules, rule)
	return rule
}

// HitCount returns the number of requests that the rule was applied to, so that a test can assert that a fault
// occurred.
func (r *Rule) HitCount() int {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	return r.hitCount
}

// Remove disables the rule.
func (r *Rule) Remove() {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	r.lastMatch = 0
}

// Requests returns the matching requests as they were received, whether or not they were forwarded.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), Not(match))
}

// Reset removes all rules and recorded requests.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
	p.requests = nil
}

// recordRequest stores request and returns the steps of all rules that apply to it, oldest rule first.
func (p *Proxy) recordRequest(request Request) []Step {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request)
	var steps []Step
	for _, rule := range p.rules {
		if !rule.match(request) {
			continue
		}
		rule.matchCount++
		if rule.firstMatch <= rule.matchCount && rule.matchCount <= rule.lastMatch {
			rule.hitCount++
			steps = append(steps, rule.steps...)
		}
	}
	return steps
}

func (p *Proxy) handleRequest(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client disconnected
	}
	request := Request{
		Time: time.Now(), Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery,
		Header: r.Header, Body: string(body),
	}
	exchange := &Exchange{Request: request, reverseProxy: p.reverseProxy, inbound: r}
	exchange.Request.Header = r.Header.Clone() // steps must not modify the recorded request
	for _, step := range p.recordRequest(request) {
		step(exchange)
	}
	exchange.writeResponse(w)
}
