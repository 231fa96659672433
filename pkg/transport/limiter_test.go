package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// limiterFixture is a client and a fake server with one worker behind a network latency.
type limiterFixture struct {
	client         http.RoundTripper
	networkLatency time.Duration
	processingTime time.Duration
	status         int
	workerSlot     chan struct{}

	mu              sync.Mutex
	inFlightCount   int
	inFlightSamples []int // inFlightCount at the start of each request
}

func newLimiterFixture(networkLatency, processingTime time.Duration) *limiterFixture {
	fixture := &limiterFixture{networkLatency: networkLatency, status: http.StatusOK, workerSlot: make(chan struct{}, 1)}
	fixture.client = New(newTestConfig(fixture.serveRequest)).NewRoundTripper(Route{})
	fixture.measureConcurrency(1) // measures the network latency, as a client's version request does
	fixture.processingTime = processingTime
	return fixture
}

func (f *limiterFixture) serveRequest(*http.Request) (*http.Response, error) {
	f.addInFlight(1)
	defer f.addInFlight(-1)
	time.Sleep(time.Microsecond) // lets all requests that start or end at this instant update inFlightCount
	f.sampleInFlight()
	time.Sleep(f.networkLatency)
	f.workerSlot <- struct{}{}
	time.Sleep(f.processingTime)
	<-f.workerSlot
	return newResponse(f.status), nil
}

func (f *limiterFixture) addInFlight(delta int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inFlightCount += delta
}

func (f *limiterFixture) sampleInFlight() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inFlightSamples = append(f.inFlightSamples, f.inFlightCount)
}

// measureConcurrency sends requestCount concurrent requests and returns the median in-flight count of the second half.
func (f *limiterFixture) measureConcurrency(requestCount int) int {
	f.inFlightSamples = nil
	sendConcurrently(context.Background(), f.client, "/", requestCount)
	samples := slices.Sorted(slices.Values(f.inFlightSamples[requestCount/2:]))
	return samples[len(samples)/2]
}

func TestLimitAdaptsToNetworkLatency(t *testing.T) {
	const (
		processingTime = 10 * time.Millisecond
		requestCount   = 200
	)
	for latency, expected := range map[time.Duration]int{time.Millisecond: 4, 30 * time.Millisecond: 7, 50 * time.Millisecond: 9, time.Second: 12} {
		synctest.Test(t, func(t *testing.T) {
			fixture := newLimiterFixture(latency, processingTime)
			start := time.Now()
			if actual := fixture.measureConcurrency(requestCount); actual < expected-1 || actual > expected {
				t.Errorf("latency %v: concurrency = %d, expected %d", latency, actual, expected)
			}
			idleTime := time.Since(start) - requestCount*processingTime
			if expected < testMaxInFlight && idleTime.Truncate(time.Millisecond) > latency {
				t.Errorf("latency %v: server idle time = %v, expected at most the latency", latency, idleTime)
			}
		})
	}
}

func TestLimitHalvesOnOverloadAndRecovers(t *testing.T) {
	for name, injectOverload := range map[string]func(*limiterFixture){
		"status 429":     func(fixture *limiterFixture) { fixture.status = http.StatusTooManyRequests },
		"slow responses": func(fixture *limiterFixture) { fixture.networkLatency = 2 * testTimeout / slowResponseDivisor },
	} {
		synctest.Test(t, func(t *testing.T) {
			fixture := newLimiterFixture(time.Second, 0)
			injectOverload(fixture)
			fixture.measureConcurrency(testMaxInFlight)
			time.Sleep(time.Second)
			fixture.measureConcurrency(40)
			if actual := slices.Max(fixture.inFlightSamples); actual != testMaxInFlight/2 {
				t.Errorf("%s: concurrency after one overloaded window = %d, expected %d", name, actual, testMaxInFlight/2)
			}
			if actual := fixture.measureConcurrency(10); actual != 1 {
				t.Errorf("%s: concurrency after sustained overload = %d, expected 1", name, actual)
			}
			fixture.status = http.StatusOK
			fixture.networkLatency = time.Second
			if actual := fixture.measureConcurrency(200); actual != testMaxInFlight {
				t.Errorf("%s: concurrency after recovery = %d, expected %d", name, actual, testMaxInFlight)
			}
		})
	}
}

func TestCanceledWaitersDoNotBlockQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newLimiterFixture(time.Second, 0).client
		go sendConcurrently(t.Context(), client, "/", testMaxInFlight)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for _, err := range sendConcurrently(ctx, client, "/", 3) {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("queued request: error = %v, expected %v", err, context.DeadlineExceeded)
			}
		}
		start := time.Now()
		err := sendGet(t.Context(), client, "/")
		if err != nil || time.Since(start) > 2*time.Second {
			t.Errorf("next request: error = %v after %v, expected nil within 2s", err, time.Since(start))
		}
	})
}
