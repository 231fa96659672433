package nomad

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

// Sentinel errors, for errors.Is.
var (
	ErrUnreachable = errors.New("cannot reach Nomad")
	ErrDenied      = errors.New("permission denied")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("modified concurrently by another client")
	ErrReadOnly    = transport.ErrReadOnly
)

// ResponseError is Nomad's rejection of a request. Message may quote the request,
// so callers must redact the secrets that they sent.
type ResponseError struct {
	Status  int
	Message string
}

func (e *ResponseError) Error() string { return "Nomad rejected the request: " + e.Message }

// invalidResponseError describes a response that is not from Nomad's API, such as a redirect or an HTML page. The request is not retried.
type invalidResponseError string

func (e invalidResponseError) Error() string { return string(e) }

// newMissingFieldError returns the error for a successful response that lacks a field which Nomad always sets.
func newMissingFieldError(fieldName string) error {
	return invalidResponseError("the response has no " + fieldName + "; a proxy may have dropped the request")
}

// operation describes a request in error messages.
type operation struct {
	action     string
	namespace  string
	capability string // the ACL capability that the request requires
}

// wrapError classifies an error of the API package and prefixes op.action. It returns nil if err is nil.
func (c *Client) wrapError(ctx context.Context, op operation, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", op.action, c.classifyError(ctx, op, err))
}

func (c *Client) classifyError(ctx context.Context, op operation, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, ErrReadOnly) {
		return ErrReadOnly
	}
	if _, ok := errors.AsType[api.ErrCASConflict](err); ok {
		return ErrConflict
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%w at %s: %w; %s", ErrUnreachable, c.address, urlErr.Err, getNetworkErrorHint(urlErr.Err))
	}
	response, ok := errors.AsType[api.UnexpectedResponseError](err)
	if !ok {
		return fmt.Errorf("%w at %s: invalid API response (%w); check the address", ErrUnreachable, c.address, err)
	}
	body := response.Body()
	status := response.StatusCode()
	switch {
	case status == http.StatusForbidden, status == http.StatusUnauthorized, strings.HasSuffix(body, api.PermissionDeniedErrorContent):
		return c.diagnosePermissionError(ctx, op)
	case status == http.StatusNotFound && (body == "" || strings.HasPrefix(body, "{") || strings.HasPrefix(body, "404") || strings.HasSuffix(body, " 404")):
		// Nomad's own 404 is plain text that names the missing object.
		return fmt.Errorf("%w at %s: no API at that path (HTTP 404); check the address", ErrUnreachable, c.address)
	case status == http.StatusNotFound:
		return ErrNotFound
	case strings.Contains(body, api.RegisterEnforceIndexErrPrefix):
		return ErrConflict
	case status == http.StatusInternalServerError && failoverErrorPattern.MatchString(body):
		return fmt.Errorf("%w at %s: the agent has no connection to a leader: %s", ErrUnreachable, c.address, body)
	case strings.Contains(body, "HTTP request to an HTTPS server"):
		return fmt.Errorf("%w at %s: server requires TLS; begin the address with https://", ErrUnreachable, c.address)
	case status == http.StatusTooManyRequests, status > http.StatusInternalServerError, body == "", strings.HasPrefix(body, "<"):
		return fmt.Errorf("%w at %s: HTTP %d %s", ErrUnreachable, c.address, status, http.StatusText(status))
	}
	return &ResponseError{Status: status, Message: secret.Redact(body, c.token)}
}

func getNetworkErrorHint(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "check nomad.ca_file (NOMAD_CACERT) and NOMAD_TLS_SERVER_NAME"
	}
	if strings.Contains(err.Error(), "remote error: tls") {
		return "check nomad.cert_file and nomad.key_file (NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY)"
	}
	return "check the address"
}

// diagnosePermissionError looks up the token, because Nomad returns the same response
// for an unknown token and for a missing capability.
func (c *Client) diagnosePermissionError(ctx context.Context, op operation) error {
	if c.token.IsZero() {
		return fmt.Errorf("%w: Nomad requires a token; set nomad.token or NOMAD_TOKEN", ErrDenied)
	}
	// Only an ACL token can be looked up. A token that contains dots is a workload identity (a JWT).
	if !strings.Contains(c.token.Reveal(), ".") {
		_, _, err := c.api.ACLTokens().Self(newQueryOptions(ctx, ""))
		if _, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
			return fmt.Errorf("%w: the token is unknown to Nomad, or has expired; check nomad.token or NOMAD_TOKEN", ErrDenied)
		}
	}
	return fmt.Errorf("%w: the token needs %s in namespace %q", ErrDenied, op.capability, op.namespace)
}
