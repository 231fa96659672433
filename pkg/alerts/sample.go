package alerts

import (
	"context"
	"fmt"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/alerts/receivers"
	"github.com/damper-ctl/damper/pkg/desired"
)

// NewSampleEvent returns a synthetic run failure with the lowest priority that receiver accepts.
func NewSampleEvent(owner string, receiver *desired.Receiver) model.Event {
	now := time.Now()
	event := model.Event{
		Type:        desired.RunFailed,
		Status:      model.StatusNotice,
		Time:        now,
		Owner:       owner,
		Priority:    receiver.Threshold,
		DAG:         "damper_test",
		Run:         "sample",
		FailedTasks: []string{"extract"},
		Summary:     fmt.Sprintf("Test: %s DAG damper_test failed", receiver.Threshold),
		Detail:      "Sent by `damper alerts test`. No action is required.",
		IsTest:      true,
	}
	return event.WithIdentity(owner+model.FormatOccurrence(now), "")
}

// Send makes one attempt to deliver event, bypassing the receiver's queue. The error contains no secret.
func Send(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	return receivers.Send(ctx, receiver, event)
}
