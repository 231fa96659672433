package nomad

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	// serverConcurrency is the target number of requests that Nomad processes concurrently.
	serverConcurrency = 12
	maxAttempts       = 4
	initialRetryDelay = 100 * time.Millisecond
	// maxFailoverAttempts gives delays of about 12 s in total, which is longer than a leader election.
	maxFailoverAttempts = 8
)

var (
	dryRunPathPattern = regexp.MustCompile(`^/v1/(jobs/parse|job/[^/]+/plan)$`)
	listPathPattern   = regexp.MustCompile(`^/v1/[a-z]+$`)
	// permanentErrorPattern matches the bodies with which Nomad rejects a request permanently under status 500.
	permanentErrorPattern = regexp.MustCompile(`Enforcing job modify index|errors? occurred|cannot update|nonexistent|Permission denied|ACL token|not found|No path to region|hold a lock`)
	// failoverErrorPattern matches the bodies with which an agent reports, under status 500, that no leader served the request.
	failoverErrorPattern = regexp.MustCompile(`^(rpc error: )*(No cluster leader|no servers|failed to get conn|node is not the leader|leadership (lost|transfer)|` +
		`Not ready to serve consistent reads|(unexpected )?EOF|stream closed|session shutdown|(read|write) tcp )`)
)

// router selects the route through the transport stack for each request.
type router struct {
	network *http.Transport

	defaultRoute  http.RoundTripper
	lockRoute     http.RoundTripper // skips the queue, because lock operations have short deadlines
	blockingRoute http.RoundTripper // blocking queries are slow by design, and no reconcile pass waits for them
}

func newRouter(config Config, network *http.Transport, address *url.URL, sendProbe func(context.Context)) *router {
	stackConfig := transport.Config{
		Base:               withRequestRewrite(address, cmp.Or[http.RoundTripper](config.Network, network)),
		Timeout:            cmp.Or(config.Timeout, defaultTimeout),
		Retry:              transport.RetryPolicy{InitialDelay: initialRetryDelay, MaxAttempts: getMaxAttempts},
		Concurrency:        transport.ConcurrencyLimits{TargetServerConcurrency: serverConcurrency, MaxInFlight: MaxConcurrency},
		IsOverloadResponse: isOverloadResponse,
		ValidateResponse:   validateResponse,
		ReadOnly:           config.ReadOnly,
	}
	if config.FailFast {
		stackConfig.Probe = sendProbe
	}
	stack := transport.New(stackConfig)
	const maxWaitJitter = blockingQueryWait / 16 // Nomad adds up to 1/16 to the wait parameter
	return &router{
		network:       network,
		defaultRoute:  stack.NewRoundTripper(transport.Route{AllowWhenReadOnly: isDryRun}),
		lockRoute:     stack.NewRoundTripper(transport.Route{SkipQueue: true}),
		blockingRoute: stack.NewRoundTripper(transport.Route{LongPollDuration: blockingQueryWait + maxWaitJitter}),
	}
}

func (r *router) RoundTrip(req *http.Request) (*http.Response, error) {
	query := req.URL.Query()
	switch {
	case query.Has("wait"):
		return r.blockingRoute.RoundTrip(req)
	case query.Has(string(AcquireLock)), query.Has(string(RenewLock)), query.Has(string(ReleaseLock)):
		return r.lockRoute.RoundTrip(req)
	}
	return r.defaultRoute.RoundTrip(req)
}

// CloseIdleConnections is called by http.Client.
func (r *router) CloseIdleConnections() { r.network.CloseIdleConnections() }

func newNetworkTransport(config Config, tlsConfig *api.TLSConfig, address *url.URL) (*http.Transport, error) {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	network := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: MaxConcurrency,
		IdleConnTimeout:     15 * time.Second, // idle connections count towards Nomad's connection limit
		DisableCompression:  true,
	}
	if address.Scheme == "unix" {
		network.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", address.Path)
		}
	}
	tlsConfig.CACert = cmp.Or(config.CACert, tlsConfig.CACert)
	tlsConfig.ClientCert = cmp.Or(config.ClientCert, tlsConfig.ClientCert)
	tlsConfig.ClientKey = cmp.Or(config.ClientKey, tlsConfig.ClientKey)
	return network, api.ConfigureTLS(&http.Client{Transport: network}, tlsConfig)
}

// withRequestRewrite restores the path prefix of address, which the API package drops, and limits compression to lists.
func withRequestRewrite(address *url.URL, next http.RoundTripper) transport.RoundTripperFunc {
	pathPrefix := ""
	if address.Scheme != "unix" {
		pathPrefix = strings.TrimRight(address.Path, "/")
	}
	return func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		// Compressing a small response costs the server more time than sending it uncompressed.
		if req.Method != http.MethodGet || !listPathPattern.MatchString(req.URL.Path) {
			req.Header.Del("Accept-Encoding")
		}
		req.URL.RawPath = pathPrefix + req.URL.EscapedPath()
		req.URL.Path = pathPrefix + req.URL.Path
		return next.RoundTrip(req)
	}
}

func isDryRun(req *http.Request) bool {
	return req.Method == http.MethodPut && dryRunPathPattern.MatchString(req.URL.EscapedPath())
}

// validateResponse rejects responses that do not come from Nomad's API.
func validateResponse(resp *http.Response) error {
	// Following a redirect would send the token, or a write, to another server.
	if resp.StatusCode/100 == 3 {
		location, _, _ := strings.Cut(resp.Header.Get("Location"), "?") // the query may contain a token
		return invalidResponseError("server redirects to " + location + "; redirects are not followed")
	}
	// A proxy's 404 page must not be interpreted as a missing job.
	isHTML := strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	if isHTML && resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests {
		return invalidResponseError("HTTP " + resp.Status + " response is an HTML page, not a Nomad API response")
	}
	// The API package accepts status 200 for the deletion of a variable, and does not expose the status.
	if req := resp.Request; resp.StatusCode == http.StatusOK && req.Method == http.MethodDelete && strings.Contains(req.URL.EscapedPath(), "/v1/var/") {
		return invalidResponseError("the response has status 200 instead of 204; a proxy may have dropped the request")
	}
	return nil
}

// getMaxAttempts is the retry policy. It retries writes as well as reads, because
// each write that damper sends is check-and-set or idempotent.
func getMaxAttempts(_ *http.Request, resp *http.Response, err error) int {
	_, isInvalidResponse := errors.AsType[invalidResponseError](err)
	if isInvalidResponse || err == nil && !isOverloadResponse(resp) {
		return 1
	}
	if err == nil && failoverErrorPattern.Match(transport.PeekBody(resp)) {
		return maxFailoverAttempts
	}
	return maxAttempts
}

func isOverloadResponse(resp *http.Response) bool {
	if resp.StatusCode == http.StatusInternalServerError {
		return !permanentErrorPattern.Match(transport.PeekBody(resp))
	}
	return resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode > http.StatusNotImplemented
}
