package receivers

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

const pagerDutyMaxSummaryBytes = 1024

// PagerDuty returns 400 both for an invalid key and for an invalid event. Only the response body distinguishes them.
var pagerDutyInvalidKeyPattern = regexp.MustCompile(`(?i)routing[ _]key`)

type pagerDutyEvent struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action,omitempty"`
	DedupKey   string            `json:"dedup_key,omitempty"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
	Links      []pagerDutyLink   `json:"links,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string         `json:"summary"`
	Source    string         `json:"source"`
	Severity  model.Severity `json:"severity,omitempty"`
	Timestamp time.Time      `json:"timestamp"`
	Details   model.Event    `json:"custom_details"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

func sendPagerDuty(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	message, path := buildPagerDutyEvent(event)
	message.RoutingKey = revealTrimmed(receiver.PagerDuty)
	endpoint := parseURL(receiver.API, "https://events.pagerduty.com").JoinPath(path)
	responseBody, err := postJSON(ctx, receiver, endpoint, nil, message)
	rejection, _ := errors.AsType[RejectionError](err)
	if rejection.IsPermanent && pagerDutyInvalidKeyPattern.Match(responseBody) {
		return RejectionError{message: rejection.message + ": `pagerduty` is not an integration key of the Events API v2"}
	}
	return err
}

func buildPagerDutyEvent(event model.Event) (message pagerDutyEvent, path string) {
	if event.Status == model.StatusResolved {
		return pagerDutyEvent{Action: "resolve", DedupKey: event.Key}, "v2/enqueue"
	}
	message.Payload = &pagerDutyPayload{
		Summary:   model.TruncateText(event.FormatTitle(), pagerDutyMaxSummaryBytes),
		Source:    cmp.Or(event.Object, event.DAG, "damper"),
		Timestamp: event.Time,
		Details:   event,
	}
	if event.URL != "" {
		message.Links = []pagerDutyLink{{Href: event.URL, Text: "Open in Airflow"}}
	}
	if !event.IsProblem() {
		return message, "v2/change/enqueue" // a change event opens no incident
	}
	message.Action = "trigger"
	message.DedupKey = event.Key
	message.Payload.Severity = event.Severity()
	return message, "v2/enqueue"
}
