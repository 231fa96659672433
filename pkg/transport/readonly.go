package transport

import (
	"errors"
	"net/http"
)

// ErrReadOnly is returned for a write if Config.ReadOnly is set. The request is not sent.
var ErrReadOnly = errors.New("write rejected: the client is read-only")

// withReadOnlyGuard rejects every request except GET and those that isAllowed accepts. isAllowed may be nil.
func withReadOnlyGuard(isAllowed func(*http.Request) bool, next http.RoundTripper) RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodGet || isAllowed != nil && isAllowed(req) {
			return next.RoundTrip(req)
		}
		return nil, ErrReadOnly
	}
}
