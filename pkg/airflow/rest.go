package airflow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

// maxDetailLength limits, in characters, the server message that an error quotes.
const maxDetailLength = 200

// restClient sends JSON requests to the paths below baseURL.
type restClient struct {
	httpClient *http.Client
	baseURL    string
	redact     func(string) string // if nil, errors omit the server's message
}

// response is the result of a request, from restClient or from Apache's client library.
type response struct {
	resp   *http.Response
	err    error
	redact func(string) string // if nil, errors omit the server's message
}

// requestFunc sends one request to the detected server.
type requestFunc func(*server) response

// getJSON reads a path below the API root, such as "/dags/etl/dagRuns", on either version.
func (c *Client) getJSON[T any](ctx context.Context, path string, query url.Values) (T, error) {
	return c.fetchJSON[T](ctx, func(server *server) response { return server.rest.sendGet(ctx, path, query) })
}

func (c *Client) fetchJSON[T any](ctx context.Context, sendRequest requestFunc) (T, error) {
	var result T
	server, err := c.getServer(ctx)
	if err != nil {
		return result, err
	}
	err = sendRequest(server).decodeJSON(&result)
	return result, err
}

// fetchByName sends no request if checkName fails: the server would resolve such
// a name to another object, or return 404 for an object that exists.
func (c *Client) fetchByName[T any](ctx context.Context, name string, checkName func(Version, string) error, sendRequest requestFunc) (T, error) {
	var zero T
	version, err := c.GetVersion(ctx)
	if err != nil {
		return zero, err
	}
	if err := checkName(version, name); err != nil {
		return zero, err
	}
	return c.fetchObjectJSON[T](ctx, name, sendRequest)
}

// fetchObjectJSON is fetchJSON for a request that addresses the object name. See checkObjectError.
func (c *Client) fetchObjectJSON[T any](ctx context.Context, name string, sendRequest requestFunc) (T, error) {
	var result T
	server, err := c.getServer(ctx)
	if err != nil {
		return result, err
	}
	objectResponse := sendRequest(server)
	if err := objectResponse.checkObjectError(name); err != nil {
		return result, err
	}
	err = objectResponse.decodeJSON(&result)
	return result, err
}

func (c restClient) sendGet(ctx context.Context, path string, query url.Values) response {
	return c.sendRequest(ctx, http.MethodGet, path, query, nil)
}

func (c restClient) sendRequest(ctx context.Context, method, path string, query url.Values, body json.RawMessage) response {
	requestURL := c.baseURL + path
	if len(query) > 0 {
		requestURL += "?" + query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, requestURL, bytes.NewReader(body))
	if err != nil {
		return response{err: err}
	}
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.httpClient.Do(req) // the transport has buffered and closed the body
	return response{resp: resp, err: err, redact: c.redact}
}

// omitDetail excludes the server's message from the error. A server can echo a secret in
// forms that redaction does not match: truncated, escaped, or a previous value.
func (r response) omitDetail() response {
	r.redact = nil
	return r
}

// checkError returns nil if the response is a successful response of the Airflow API.
func (r response) checkError() error {
	switch {
	case r.resp == nil:
		return classifyNetworkError(r.err)
	case r.resp.StatusCode >= http.StatusMultipleChoices:
		return newStatusError(r.resp, r.formatDetail())
	case r.resp.StatusCode == http.StatusNoContent: // Airflow 2 sends this status with Content-Type text/html
	case strings.HasPrefix(r.resp.Header.Get("Content-Type"), "text/html"):
		return r.newNotAirflowError() // a proxy's login page with status 200 does not confirm a write
	}
	return nil
}

func (r response) formatDetail() string {
	body := transport.PeekBody(r.resp)
	validationErrors := formatValidationErrors(body)
	if validationErrors != "" || r.redact == nil {
		return validationErrors
	}
	return fmt.Sprintf("%.*s", maxDetailLength, strings.Join(strings.Fields(r.redact(parseProblemDetail(body))), " "))
}

// decodeJSON decodes the body of a successful response into target.
func (r response) decodeJSON[T any](target *T) error {
	if err := r.checkError(); err != nil {
		return err
	}
	if json.NewDecoder(r.resp.Body).Decode(target) != nil {
		return r.newNotAirflowError() // the decoder's error may quote the body
	}
	return nil
}

func (r response) newNotAirflowError() error {
	return &Error{Status: r.resp.StatusCode, kind: ErrNotAirflow, message: "response is not valid Airflow API JSON: check the URL and any proxy"}
}

// redactCredentials removes the client's credential and header values from a server message.
func (c *Client) redactCredentials(message string) string {
	return secret.Redact(message, append(slices.Collect(maps.Values(c.headers)), c.session.currentSecret())...)
}

// marshalBody encodes one of this package's request bodies, for which marshalling cannot fail.
func marshalBody[T any](body T) json.RawMessage {
	data, _ := json.Marshal(body)
	return data
}

func formatObjectPath(collection, name string) string {
	return "/" + collection + "/" + url.PathEscape(name)
}
