package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// maxResponseBytes exceeds a full page of Airflow's largest variables, and Nomad's lists.
const maxResponseBytes = 256 << 20

// ErrResponseTooLarge is returned for a response body that exceeds the buffer limit.
var ErrResponseTooLarge = errors.New("response body exceeds 256 MiB")

// bufferBody replaces resp.Body by an in-memory copy, so that the outer layers can
// retry a truncated response, inspect a body, or discard one without closing it.
func bufferBody(resp *http.Response, maxBytes int) error {
	body, readErr := io.ReadAll(io.LimitReader(resp.Body, int64(maxBytes)+1))
	if err := errors.Join(readErr, resp.Body.Close()); err != nil {
		return err
	}
	if len(body) > maxBytes {
		return ErrResponseTooLarge
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// PeekBody returns the body of a buffered response without consuming it.
func PeekBody(resp *http.Response) []byte {
	body, _ := io.ReadAll(resp.Body) // an in-memory read cannot fail
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// CloneRequest returns a deep copy of req with an unread body, which can be modified and sent again.
func CloneRequest(req *http.Request) *http.Request {
	clone := req.Clone(req.Context())
	if req.GetBody != nil {
		clone.Body, _ = req.GetBody() // request bodies are in memory, so this cannot fail
	}
	return clone
}
