package transport

import (
	"net/http"
	"time"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// withDutyCycle sends one request at a time, and waits after each response
// so that the server is busy for at most the fraction dutyCycle of the time.
func withDutyCycle(dutyCycle float64, next http.RoundTripper) RoundTripperFunc {
	// The channel is a cancellable mutex, and holds the earliest time of the next request.
	nextRequestTime := make(chan time.Time, 1)
	nextRequestTime <- time.Time{}
	return func(req *http.Request) (*http.Response, error) {
		var dueAt time.Time
		select {
		case dueAt = <-nextRequestTime:
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
		defer func() { nextRequestTime <- dueAt }()
		if !backoff.Sleep(req.Context(), time.Until(dueAt)) {
			return nil, req.Context().Err()
		}
		sentAt := time.Now()
		resp, err := next.RoundTrip(req)
		if err == nil { // the duration of a timeout is not server time
			dueAt = sentAt.Add(time.Duration(float64(time.Since(sentAt)) / dutyCycle))
		}
		return resp, err
	}
}
