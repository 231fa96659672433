package transport

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/iotest"
)

func TestBufferBodyEnforcesSizeLimit(t *testing.T) {
	for maxBytes, expected := range map[int]error{len("body"): nil, len("body") - 1: ErrResponseTooLarge} {
		if err := bufferBody(newResponse(http.StatusOK), maxBytes); !errors.Is(err, expected) {
			t.Errorf("maxBytes %d: error = %v, expected %v", maxBytes, err, expected)
		}
	}
}

func TestBufferBodyReportsTruncation(t *testing.T) {
	resp := &http.Response{Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}
	if err := bufferBody(resp, maxResponseBytes); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error = %v, expected %v", err, io.ErrUnexpectedEOF)
	}
}

func TestPeekBodyDoesNotConsumeBody(t *testing.T) {
	resp := newResponse(http.StatusOK)
	for i := range 2 {
		if actual := string(PeekBody(resp)); actual != "body" {
			t.Errorf("call %d: PeekBody = %q, expected %q", i+1, actual, "body")
		}
	}
}
