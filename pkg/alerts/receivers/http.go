package receivers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	maxRetryAfter    = time.Hour // Discord requests delays of more than 20 minutes
	maxResponseBytes = 64 << 10
)

// permanentStatusCodes reject the event itself. Other failures, such as a revoked token, end when the configuration is corrected.
var permanentStatusCodes = []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}

// httpClient follows no redirect. A redirect could turn the POST into a GET
// whose success is misinterpreted as a delivery, or send the headers to another host.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// postJSON sends payload and returns the response body. The body may echo the request, so no error includes it.
func postJSON[T any](ctx context.Context, receiver *desired.Receiver, endpoint *url.URL, header http.Header, payload T) ([]byte, error) {
	requestBody, _ := json.Marshal(payload) // every payload type is serialisable
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String(), bytes.NewReader(requestBody))
	if err != nil {
		return nil, redactError(receiver, endpoint, err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "damper")
	maps.Copy(request.Header, header)
	for name, value := range receiver.Headers {
		request.Header.Set(name, revealTrimmed(value))
	}
	if !receiver.Username.IsZero() {
		request.SetBasicAuth(receiver.Username.Reveal(), receiver.Password.Reveal())
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, redactError(receiver, endpoint, err)
	}
	defer response.Body.Close()
	responseBody, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes)) // the status code determines the result
	if response.StatusCode < http.StatusMultipleChoices {
		return responseBody, nil
	}
	return responseBody, RejectionError{
		message:     strings.TrimSpace(fmt.Sprintf("receiver returned HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))),
		IsPermanent: slices.Contains(permanentStatusCodes, response.StatusCode),
		RetryAfter:  transport.RetryAfter(response, maxRetryAfter),
	}
}
