package desired_test

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func TestReceiverDefaultsAndSecrets(t *testing.T) {
	state := mustLoadYAML(t, `
drift: keep
alerts:
  team: {webhook: "https://example.com/hunter2"}
  oncall: {pagerduty: "${env:UNSET}", threshold: p2, events: Drift}`)
	teamReceiver := state.Alerts["team"]
	oncallReceiver := state.Alerts["oncall"]
	if teamReceiver.Service != "webhook" || teamReceiver.Threshold != 5 || !slices.Equal(teamReceiver.Events, []desired.Event{desired.RunFailed}) || !teamReceiver.Webhook.IsSecret() {
		t.Errorf("unexpected receiver: %+v", teamReceiver)
	}
	if oncallReceiver.Threshold != 2 || !slices.Equal(oncallReceiver.Events, []desired.Event{desired.Drifted}) {
		t.Errorf("unexpected receiver: %+v", oncallReceiver)
	}
}

func TestInvalidReceiversAreRejected(t *testing.T) {
	for receiver, expected := range map[string]string{
		`{}`:                                    "set exactly one of",
		`null`:                                  "set exactly one of",
		`hunter2`:                               "expected a map",
		`{slack: "https://h", pagerduty: k}`:    "set exactly one of",
		`{webhook: hunter2}`:                    "webhook: expected an http:// or https:// URL",
		`{webhook: "https://h", threshold: P6}`: "expected a priority from P1 to P5",
		`{webhook: "https://h", events: run_faild}`: "did you mean `run_failed`?",
		`{webhook: "https://h", events: []}`:        "`events` is empty",
		`{webhook: "https://h", channel: a}`:        "`channel` is not valid with `webhook`",
		`{webhook: "https://h", dags: ["a["]}`:      "unclosed [",
		`{webhook: "https://h", username: u}`:       "`password` is required",
		`{slack: hunter2}`:                          "a bot token needs `channel`",
		`{slack: "https://h/hunter2", channel: a}`:  "not a URL",
		`{discord: hunter2, channel: general}`:      "numeric channel ID",
		`{email: a@example.com}`:                    "`smtp` is required",
		`{email: "a@example.com\nBcc: b@c.d"}`:      "expected one address",
		`{email: a@b.c, from: a@b.c, smtp: h:25}`:   "smtp://mail.example.com:587",
	} {
		_, err := loadertest.Files{"a.yaml": "alerts:\n  r: " + receiver}.LoadState(t)
		loadertest.AssertErrorContains(t, err, "a.yaml:2:", expected)
	}
}
