// Package receivers formats an event for one notification service and sends it.
// Queueing and retries are in package alerts.
package receivers

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

const sendTimeout = 10 * time.Second

// integration is the sender and the rate limit of one service.
type integration struct {
	send      func(context.Context, *desired.Receiver, model.Event) error
	rateLimit rate.Limit
	burst     int
}

// integrations is keyed by desired.Receiver.Service.
var integrations = map[string]integration{
	"webhook":           {send: sendWebhook, rateLimit: rate.Inf, burst: 1},
	alertmanagerService: {send: sendAlertmanager, rateLimit: rate.Inf, burst: 1},
	"slack":             {send: sendSlack, rateLimit: 1, burst: 3},
	"discord":           {send: sendDiscord, rateLimit: 0.5, burst: 4},
	"pagerduty":         {send: sendPagerDuty, rateLimit: 2, burst: 10},
	"email":             {send: sendEmail, rateLimit: 1, burst: 10},
}

// Send makes one attempt to deliver event. The error contains no secret.
func Send(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	if err := CheckSecrets(receiver); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return integrations[receiver.Service].send(ctx, receiver, event)
}

// NewRateLimiter returns a limiter with the rate limit of the receiver's service.
func NewRateLimiter(receiver *desired.Receiver) *rate.Limiter {
	service := integrations[receiver.Service]
	return rate.NewLimiter(service.rateLimit, service.burst)
}

// CheckSecrets returns an error if a setting of receiver has an unresolved reference.
func CheckSecrets(receiver *desired.Receiver) error {
	references := secret.Derive("", listSecrets(receiver)...).UnresolvedReferences()
	if len(references) == 0 {
		return nil
	}
	references = slices.Compact(slices.Sorted(slices.Values(references)))
	return fmt.Errorf("resolve %s: unset or empty", strings.Join(references, ", "))
}

func listSecrets(receiver *desired.Receiver) []secret.Text {
	secrets := []secret.Text{
		receiver.Webhook, receiver.Slack, receiver.Discord, receiver.PagerDuty, receiver.Alertmanager,
		receiver.API, receiver.SMTP, receiver.Username, receiver.Password,
	}
	return slices.AppendSeq(secrets, maps.Values(receiver.Headers))
}

// revealTrimmed removes the whitespace that often surrounds a pasted URL or key.
func revealTrimmed(setting secret.Text) string { return strings.TrimSpace(setting.Reveal()) }

// parseURL parses setting, which the loader has validated. It parses defaultURL if setting is empty.
func parseURL(setting secret.Text, defaultURL string) *url.URL {
	if setting.IsZero() {
		setting = secret.Plain(defaultURL)
	}
	parsedURL, _ := url.Parse(revealTrimmed(setting))
	return parsedURL
}
