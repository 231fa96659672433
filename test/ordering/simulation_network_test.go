package ordering_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxLatency = 300 * time.Millisecond
	// One request in slowRequestRatio takes up to maxSlowLatency instead.
	slowRequestRatio = 25
	maxSlowLatency   = 3 * time.Second
	// maxKillRequestIndex is above the request count of an apply that does not wait.
	maxKillRequestIndex = 64
)

var errKilled = errors.New("the process was killed")

// newRandom returns a generator that depends only on the seed and name, and not on the order in which goroutines run.
func (s *simulation) newRandom(name string) *rand.Rand {
	hasher := fnv.New64a()
	hasher.Write([]byte(name))
	return rand.New(rand.NewPCG(s.seed, hasher.Sum64()))
}

// simulatedProcess is the network of one damper process. Once it is killed, it sends nothing, but requests in flight still arrive.
type simulatedProcess struct {
	simulation *simulation
	name       string
	ctx        context.Context
	cancel     context.CancelFunc
	// killRequestIndex is the request at which the process is killed, counted from 1. It is 0 for no kill.
	killRequestIndex int
	sendsLastRequest bool
	isKilled         atomic.Bool

	mu             sync.Mutex
	requestCount   int
	countByRequest map[string]int
}

func (s *simulation) newProcess(ctx context.Context, name string, random *rand.Rand) *simulatedProcess {
	process := &simulatedProcess{simulation: s, name: name, sendsLastRequest: random.IntN(2) == 0, countByRequest: map[string]int{}}
	process.ctx, process.cancel = context.WithCancel(ctx)
	if random.Float64() < killProbability {
		process.killRequestIndex = 1 + random.IntN(maxKillRequestIndex)
	}
	return process
}

// countRequest returns the index of request, and the generator of its latencies.
func (p *simulatedProcess) countRequest(request *http.Request) (int, *rand.Rand) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := request.Method + " " + request.URL.Path
	p.countByRequest[key]++
	p.requestCount++
	return p.requestCount, p.simulation.newRandom(fmt.Sprint(p.name, key, p.countByRequest[key]))
}

func drawLatency(random *rand.Rand) time.Duration {
	if random.IntN(slowRequestRatio) == 0 {
		return drawDuration(random, maxSlowLatency)
	}
	return drawDuration(random, maxLatency)
}

// RoundTrip implements http.RoundTripper.
func (p *simulatedProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.isKilled.Load() {
		return nil, errKilled
	}
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // it is in memory
	}
	index, random := p.countRequest(request)
	if index == p.killRequestIndex {
		p.isKilled.Store(true)
		p.simulation.killCount.Add(1)
		p.cancel()
		if !p.sendsLastRequest {
			return nil, errKilled
		}
	}

	var server http.Handler = p.simulation.airflow
	if strings.HasPrefix(request.URL.Path, "/v1/") {
		server = p.simulation.nomad
	}
	inbound := httptest.NewRequest(request.Method, request.URL.String(), bytes.NewReader(body))
	inbound.Header = request.Header.Clone()
	responses := make(chan *http.Response, 1)
	go func() {
		time.Sleep(drawLatency(random))
		recorder := httptest.NewRecorder()
		server.ServeHTTP(recorder, inbound)
		time.Sleep(drawLatency(random))
		responses <- recorder.Result()
	}()
	select {
	case response := <-responses:
		response.Request = request
		return response, nil
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}
