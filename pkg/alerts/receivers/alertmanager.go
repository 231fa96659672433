package receivers

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

const (
	alertmanagerService = "alertmanager"
	alertmanagerAPIPath = "/api/v2/alerts"
	// alertmanagerTTL is how long Alertmanager keeps an alert that is not resent. It is longer than a restart of damper.
	alertmanagerTTL = 15 * time.Minute
)

type alertmanagerAlert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

// NeedsResend reports whether receiver expires a firing alert unless Resend is called periodically.
func NeedsResend(receiver *desired.Receiver) bool { return receiver.Service == alertmanagerService }

// Resend sends firing alerts and recent resolutions again, in one request, to a receiver for which NeedsResend is true.
func Resend(ctx context.Context, receiver *desired.Receiver, events []model.Event) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return postAlertmanagerAlerts(ctx, receiver, events)
}

func sendAlertmanager(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	return postAlertmanagerAlerts(ctx, receiver, []model.Event{event})
}

func postAlertmanagerAlerts(ctx context.Context, receiver *desired.Receiver, events []model.Event) error {
	now := time.Now().UTC()
	alerts := make([]alertmanagerAlert, len(events))
	for i, event := range events {
		alerts[i] = buildAlertmanagerAlert(event, now)
	}
	// Users configure either the base URL or the URL of the API.
	endpoint := parseURL(receiver.Alertmanager, "")
	endpoint.Path = strings.TrimSuffix(strings.TrimRight(endpoint.Path, "/"), alertmanagerAPIPath) + alertmanagerAPIPath
	_, err := postJSON(ctx, receiver, endpoint, nil, alerts)
	return err
}

func buildAlertmanagerAlert(event model.Event, now time.Time) alertmanagerAlert {
	alert := alertmanagerAlert{
		// Labels identify an alert, so they contain only values that its resolution shares.
		Labels: map[string]string{
			"alertname": string(cmp.Or(event.Resolves, event.Type)),
			"severity":  string(event.Severity()),
			"key":       event.Key,
			"owner":     event.Owner,
			"dag_id":    event.DAG,
			"task_id":   event.Task,
			"object":    event.Object,
		},
		Annotations:  map[string]string{"summary": event.FormatTitle(), "description": event.FormatBody()},
		StartsAt:     event.Time,
		EndsAt:       now.Add(alertmanagerTTL),
		GeneratorURL: event.URL,
	}
	maps.DeleteFunc(alert.Labels, func(_, value string) bool { return value == "" })
	if event.Priority > 0 {
		alert.Labels["priority"] = event.Priority.String()
	}
	if event.Status == model.StatusResolved {
		alert.EndsAt = now
	}
	if alert.StartsAt.After(now) { // Airflow's clock is ahead
		alert.StartsAt = now
	}
	return alert
}
