//go:build bench

package bench_test

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
)

// networkProfile is a simulated network between the client and a server.
type networkProfile struct {
	name    string
	latency time.Duration
	// The baseline's concurrency limits equal the limits that damper's limiter converges on. Other values are
	// slower, or would not be comparable.
	airflowConcurrency, nomadConcurrency int
}

var networks = []networkProfile{
	{name: "loopback", airflowConcurrency: 4, nomadConcurrency: 12},
	{name: "50ms", latency: 50 * time.Millisecond, airflowConcurrency: 12, nomadConcurrency: 32},
}

// endpoint is a server's URL on one network.
type endpoint struct {
	network networkProfile
	url     string
	proxy   *faultproxy.Proxy // nil on loopback, where a proxy would only compete for CPU
}

func (n networkProfile) connect(t *testing.T, serverURL string) endpoint {
	if n.latency == 0 {
		return endpoint{network: n, url: serverURL}
	}
	proxy := faultproxy.Start(t, serverURL)
	return endpoint{network: n, url: proxy.URL, proxy: proxy}
}

// countRequests calls measure with the network's latency, and adds the request count to its result.
func (e endpoint) countRequests(measure measureFunc) measurement {
	if e.proxy == nil {
		return measure()
	}
	e.proxy.Reset()
	e.proxy.Always(faultproxy.Any, faultproxy.Latency(e.network.latency))
	result := measure()
	result.requestCount = len(e.proxy.Requests(faultproxy.Any))
	return result
}
