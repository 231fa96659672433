package receivers

import (
	"context"
	"net/http"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

// webhookVersion is incremented when a field of model.Event is removed or changes its meaning.
const webhookVersion = 1

type webhookPayload struct {
	Version     int `json:"version"`
	model.Event     // embedded to flatten the JSON
}

func sendWebhook(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	header := http.Header{"Idempotency-Key": {event.ID}}
	_, err := postJSON(ctx, receiver, parseURL(receiver.Webhook, ""), header, webhookPayload{Version: webhookVersion, Event: event})
	return err
}
