package receivers

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const maxErrorBytes = 300

// RejectionError means that the receiver responded and did not accept the event.
type RejectionError struct {
	// IsPermanent is true if a retry of the same event cannot succeed.
	IsPermanent bool
	// NeedsNewConfig is true if the service forbids further requests with these settings. The event stays queued.
	NeedsNewConfig bool
	// RetryAfter is the delay that the receiver requested, or zero.
	RetryAfter time.Duration

	message string
}

func (e RejectionError) Error() string { return e.message }

// redactError returns the cause of err without the receiver's secrets or any part of endpoint.
func redactError(receiver *desired.Receiver, endpoint *url.URL, err error) error {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return fmt.Errorf("no response within %s", sendTimeout)
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("resolve receiver host: " + dnsErr.Err)
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	password, _ := endpoint.User.Password()
	secrets := append(listSecrets(receiver),
		secret.New(endpoint.Hostname()), secret.New(endpoint.RequestURI()), secret.New(endpoint.User.Username()), secret.New(password))
	message := textutil.StripControlChars(secret.Redact(err.Error(), secrets...))
	return errors.New(model.TruncateText(message, maxErrorBytes))
}
