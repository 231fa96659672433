package receivers_test

import (
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/mail"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/alerts/receivers"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/test/harness"
)

const injectionText = "<!channel> <@U1> @everyone [x](http://e.example) *b* `c`\r\nBcc: injected@example.com\r\n\r\n.\r\n"

func newFailureEvent(text string) model.Event {
	return model.Event{
		ID: "id1", Key: "damper-k", Type: desired.RunFailed, Status: model.StatusFiring, Priority: 1, Time: time.Now(),
		DAG: text, Run: text, FailedTasks: []string{text}, Summary: "P1 DAG " + text + " failed", URL: "https://airflow.example.com/grid?a=1&b=2",
	}
}

func sendEvent(t *testing.T, receiverURL, receiverYAML string, event model.Event) error {
	return receivers.Send(t.Context(), alertstest.LoadConfig(t, receiverURL, "alerts: {r: "+receiverYAML+"}").Alerts["r"], event)
}

// captureRequest sends event, and returns the resulting request and its decoded body.
func captureRequest[T any](t *testing.T, receiverYAML string, event model.Event) (alertstest.Request, T) {
	t.Helper()
	server := alertstest.New(t)
	if err := sendEvent(t, server.URL, receiverYAML, event); err != nil {
		t.Fatal(err)
	}
	var body T
	if err := json.Unmarshal([]byte(server.Requests()[0].Body), &body); err != nil {
		t.Fatal(err)
	}
	return server.Requests()[0], body
}

func assertLengthWithin(t *testing.T, text string, limit int) {
	t.Helper()
	if count := utf8.RuneCountInString(text); count == 0 || count > limit || strings.ContainsRune(text, utf8.RuneError) {
		t.Errorf("text has %d characters, expected 1 to %d in valid UTF-8: %.80q", count, limit, text)
	}
}

func TestSlackEscapesAndTruncatesNames(t *testing.T) {
	type payload struct {
		Channel, Text string
		Blocks        []struct{ Text struct{ Type, Text string } }
	}
	request, message := captureRequest[payload](t, "{slack: HOOK/services/x}", newFailureEvent(injectionText))
	alertstest.AssertContains(t, request.Body, `"mrkdwn":false`)
	alertstest.AssertContains(t, message.Blocks[0].Text.Text, "Run: &lt;!channel&gt;", "Failed tasks: &lt;!channel&gt;")
	alertstest.AssertNotContains(t, message.Text+message.Blocks[0].Text.Text, "<", ">", "\nBcc")
	if message.Blocks[0].Text.Type != "plain_text" || message.Blocks[1].Text.Text != "<https://airflow.example.com/grid?a=1&amp;b=2|Open in Airflow>" {
		t.Errorf("unexpected blocks in %+v", message)
	}
	request, message = captureRequest[payload](t, `{slack: xoxb-1, channel: "#data", api: HOOK}`, newFailureEvent(strings.Repeat("é&", 5000)))
	assertLengthWithin(t, message.Text, 4000)
	assertLengthWithin(t, message.Blocks[0].Text.Text, 3000)
	if request.Path != "/api/chat.postMessage" || request.Header.Get("Authorization") != "Bearer xoxb-1" || message.Channel != "#data" {
		t.Errorf("unexpected request %+v", request)
	}
}

func TestDiscordEscapesAndTruncatesNames(t *testing.T) {
	type payload struct {
		Embeds []struct{ Title, Description, URL string }
	}
	request, message := captureRequest[payload](t, "{discord: 'HOOK/api/webhooks/1/x?thread_id=2'}", newFailureEvent(injectionText))
	alertstest.AssertContains(t, request.Body, `"allowed_mentions":{"parse":[]}`)
	alertstest.AssertContains(t, message.Embeds[0].Description, `\<\@U1\> \@everyone \[x\]\(http\://e.example\) \*b\*`)
	alertstest.AssertContains(t, request.Header.Get("User-Agent"), "DiscordBot (")
	if request.Query != "thread_id=2&wait=true" || request.Header.Get("Content-Type") != "application/json" || message.Embeds[0].URL == "" {
		t.Errorf("unexpected request %+v", request)
	}
	request, message = captureRequest[payload](t, "{discord: t0ken, channel: 123, api: HOOK}", newFailureEvent(strings.Repeat("é_", 5000)))
	assertLengthWithin(t, message.Embeds[0].Title, 256)
	assertLengthWithin(t, message.Embeds[0].Description, 4096)
	if request.Path != "/api/v10/channels/123/messages" || request.Header.Get("Authorization") != "Bot t0ken" {
		t.Errorf("unexpected request %+v", request)
	}
}

func TestPagerDutyTriggersOnlyForProblems(t *testing.T) {
	type payload struct {
		Payload struct{ Summary, Severity, Source string }
	}
	const receiverYAML = "{pagerduty: key1, api: HOOK}"
	event := newFailureEvent(strings.Repeat("é", 2000))
	for i, severity := range []string{"critical", "error", "warning", "info", "info"} {
		event.Priority = desired.Priority(i + 1)
		request, message := captureRequest[payload](t, receiverYAML, event)
		alertstest.AssertContains(t, request.Path+request.Body, `/v2/enqueue{"routing_key":"key1","event_action":"trigger","dedup_key":"damper-k"`, `"href":"https://airflow`)
		assertLengthWithin(t, message.Payload.Summary, 1024)
		if message.Payload.Severity != severity || message.Payload.Source == "" {
			t.Errorf("%s has the payload %+v, expected severity %s and a source", event.Priority, message.Payload, severity)
		}
	}
	event.Type = desired.RunSucceeded
	event.Status = model.StatusResolved
	request, _ := captureRequest[payload](t, receiverYAML, event)
	alertstest.AssertContains(t, request.Body, `{"routing_key":"key1","event_action":"resolve","dedup_key":"damper-k"}`)
	event.Status = model.StatusNotice
	request, _ = captureRequest[payload](t, receiverYAML, event)
	alertstest.AssertContains(t, request.Path, "/v2/change/enqueue")
}

func TestWebhookSendsCredentialsAndIdempotencyKey(t *testing.T) {
	request, event := captureRequest[model.Event](t, "{webhook: HOOK, username: u, password: p, headers: {X-Team: data}}", newFailureEvent(injectionText))
	header := request.Header
	if header.Get("Authorization") != "Basic dTpw" || header.Get("X-Team") != "data" || header.Get("Idempotency-Key") != "id1" || event.Run != injectionText {
		t.Errorf("unexpected request %+v", request)
	}
}

func TestErrorsContainNoSecret(t *testing.T) {
	server := alertstest.New(t)
	redirectTarget := alertstest.New(t)
	assertSendFails := func(address, receiverYAML, expected string) {
		t.Helper()
		err := sendEvent(t, address, receiverYAML, newFailureEvent("etl"))
		if err == nil {
			t.Fatalf("Send to %s succeeded, expected an error", receiverYAML)
		}
		alertstest.AssertContains(t, err.Error(), expected)
		alertstest.AssertNotContains(t, err.Error(), "hunter2", "127.0.0.1")
	}
	server.SetHandler(func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, http.StatusForbidden) })
	assertSendFails(server.URL, "{slack: HOOK/hunter2}", "403 Forbidden")
	server.SetHandler(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, redirectTarget.URL, http.StatusFound)
	})
	assertSendFails(server.URL, "{webhook: HOOK/hunter2}", "302 Found")
	server.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"ok": false, "error": "not_in_channel"}`)
	})
	assertSendFails(server.URL, "{slack: hunter2, channel: data, api: HOOK}", "not_in_channel")
	assertSendFails(server.URL, `{webhook: HOOK, headers: {X-Key: "hunter2\nX: y"}}`, "invalid header")
	closedAddress := harness.FindFreeAddress(t)
	assertSendFails("http://u:hunter2@"+closedAddress, "{discord: HOOK/hunter2}", "connection refused")
	assertSendFails("smtp://u:hunter2@"+closedAddress, "{email: a@example.com, from: b@example.com, smtp: HOOK}", "connection refused")
	if len(redirectTarget.Requests()) > 0 {
		t.Error("a redirect was followed")
	}
}

func TestEmailPreventsHeaderInjectionAndRequiresTLS(t *testing.T) {
	const receiverYAML = "{email: [a@example.com, Bea <b@example.com>], from: damper@example.com, smtp: HOOK}"
	address, transcripts := alertstest.StartSMTPServer(t, nil, false)
	if err := sendEvent(t, "smtp+plain://"+address, receiverYAML, newFailureEvent("é"+injectionText)); err != nil {
		t.Fatal(err)
	}
	envelope, data, _ := strings.Cut(<-transcripts, "DATA\n")
	alertstest.AssertContains(t, envelope, "MAIL FROM:<damper@example.com>", "RCPT TO:<a@example.com>", "RCPT TO:<b@example.com>")
	alertstest.AssertNotContains(t, envelope, "injected")
	alertstest.AssertNotContains(t, data, "\nBcc")
	message, err := mail.ReadMessage(strings.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	alertstest.AssertContains(t, subject, "P1 DAG é<!channel>", " failed")
	alertstest.AssertContains(t, message.Header.Get("Content-Type")+message.Header.Get("Message-ID"), "text/plain", "<id1.")
	alertstest.AssertContains(t, data, "Failed tasks: ", "https://airflow.example.com/grid")

	address, transcripts = alertstest.StartSMTPServer(t, nil, false)
	if err := sendEvent(t, "smtp://u:hunter2@"+address, receiverYAML, newFailureEvent("etl")); err == nil || !strings.Contains(err.Error(), "STARTTLS") {
		t.Errorf("Send to a server without TLS returned %v, expected a STARTTLS error", err)
	}
	alertstest.AssertNotContains(t, <-transcripts, "AUTH", "MAIL")
}

func TestRejectionsAreClassifiedAsDocumented(t *testing.T) {
	for _, test := range []struct {
		receiverYAML, body, retryAfter string
		status                         int
		expected                       receivers.RejectionError
	}{
		{receiverYAML: "{discord: HOOK}", status: 400, body: `{"code": 50035}`, expected: receivers.RejectionError{IsPermanent: true}},
		{receiverYAML: "{discord: HOOK}", status: 400, body: `{"code": 220001}`},
		{receiverYAML: "{discord: HOOK}", status: 404, body: `{"code": 10015}`, expected: receivers.RejectionError{NeedsNewConfig: true}},
		{receiverYAML: "{discord: HOOK}", status: 404, body: "no backend"},
		{receiverYAML: "{discord: HOOK}", status: 429, retryAfter: "1337", expected: receivers.RejectionError{RetryAfter: 1337 * time.Second}},
		{receiverYAML: "{slack: HOOK}", status: 400, body: "invalid_payload", expected: receivers.RejectionError{IsPermanent: true}},
		{receiverYAML: "{slack: HOOK}", status: 400, body: "user_not_found"},
	} {
		server := alertstest.New(t)
		server.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", test.retryAfter)
			w.WriteHeader(test.status)
			io.WriteString(w, test.body)
		})
		actual, ok := errors.AsType[receivers.RejectionError](sendEvent(t, server.URL, test.receiverYAML, newFailureEvent("etl")))
		if !ok || actual.IsPermanent != test.expected.IsPermanent || actual.NeedsNewConfig != test.expected.NeedsNewConfig || actual.RetryAfter != test.expected.RetryAfter {
			t.Errorf("%s, HTTP %d, %s: rejection = %#v, expected %#v", test.receiverYAML, test.status, test.body, actual, test.expected)
		}
	}
}

func TestEmailReachesAllRecipientsBeyondServerLimit(t *testing.T) {
	address, transcripts := alertstest.StartSMTPServer(t, nil, false)
	const receiverYAML = "{email: [a@example.com, b@example.com, c@example.com], from: damper@example.com, smtp: HOOK}"
	if err := sendEvent(t, "smtp+plain://"+address, receiverYAML, newFailureEvent("etl")); err != nil {
		t.Fatal(err)
	}
	alertstest.AssertNotContains(t, <-transcripts, "DATA")
	for _, mailbox := range []string{"a", "b", "c"} {
		alertstest.AssertContains(t, <-transcripts, "RCPT TO:<"+mailbox+"@example.com>", "DATA")
	}
}

func TestRejectedEmailContentIsNotRetried(t *testing.T) {
	address, _ := alertstest.StartSMTPServer(t, nil, false)
	err := sendEvent(t, "smtp+plain://"+address, "{email: a@example.com, from: damper@example.com, smtp: HOOK}", newFailureEvent("spam"))
	if rejection, _ := errors.AsType[receivers.RejectionError](err); !rejection.IsPermanent {
		t.Errorf("error = %v, expected a permanent rejection", err)
	}
}
