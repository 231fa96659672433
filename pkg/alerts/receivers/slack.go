package receivers

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

const slackMaxTextBytes = 3000

var (
	slackEscaper          = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	slackErrorCodePattern = regexp.MustCompile(`^[a-z_]{1,40}$`)
)

type slackMessage struct {
	Channel     string       `json:"channel,omitempty"`
	Text        string       `json:"text"` // shown in notifications
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

func sendSlack(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	message := buildSlackMessage(receiver.Channel, event)
	if receiver.Channel == "" {
		return postSlackWebhook(ctx, receiver, message)
	}
	return postSlackBotMessage(ctx, receiver, message)
}

func buildSlackMessage(channel string, event model.Event) slackMessage {
	body := slackText{
		Type:  "plain_text",
		Text:  model.TruncateText(slackEscaper.Replace(formatChatTitle(event)+"\n"+event.FormatBody()), slackMaxTextBytes),
		Emoji: new(false), // the colons of a timestamp in a run ID would be parsed as emoji
	}
	message := slackMessage{
		Channel: channel,
		Text:    model.TruncateText(slackEscaper.Replace(event.FormatTitle()), slackMaxTextBytes),
		Blocks:  []slackBlock{{Type: "section", Text: body}},
	}
	if link := slackEscaper.Replace(event.URL); link != "" && len(link) <= maxLinkBytes {
		linkText := slackText{Type: "mrkdwn", Text: "<" + link + "|Open in Airflow>", Verbatim: true}
		message.Blocks = append(message.Blocks, slackBlock{Type: "section", Text: linkText})
	}
	return message
}

func postSlackWebhook(ctx context.Context, receiver *desired.Receiver, message slackMessage) error {
	responseBody, err := postJSON(ctx, receiver, parseURL(receiver.Slack, ""), nil, message)
	if rejection, ok := errors.AsType[RejectionError](err); ok {
		rejection.message += formatSlackErrorCode(receiver, string(responseBody))
		// This status 400 concerns the webhook's recipient, not the event.
		rejection.IsPermanent = rejection.IsPermanent && string(responseBody) != "user_not_found"
		return rejection
	}
	return err
}

func postSlackBotMessage(ctx context.Context, receiver *desired.Receiver, message slackMessage) error {
	endpoint := parseURL(receiver.API, "https://slack.com").JoinPath("api/chat.postMessage")
	header := http.Header{
		"Authorization": {"Bearer " + revealTrimmed(receiver.Slack)},
		"Content-Type":  {"application/json; charset=utf-8"}, // the Web API warns of a missing charset
	}
	responseBody, err := postJSON(ctx, receiver, endpoint, header, message)
	if err != nil {
		return err
	}
	// The Web API reports most failures in the body of a 200 response.
	var result struct {
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}
	if json.Unmarshal(responseBody, &result) == nil && result.OK {
		return nil
	}
	return RejectionError{
		message:     "Slack rejected the message" + formatSlackErrorCode(receiver, result.Error),
		IsPermanent: strings.HasPrefix(result.Error, "invalid_blocks"),
	}
}

// formatSlackErrorCode returns ": CODE" for a code such as channel_not_found, and "" for any other response text.
func formatSlackErrorCode(receiver *desired.Receiver, code string) string {
	if !slackErrorCodePattern.MatchString(code) {
		return ""
	}
	return ": " + secret.Redact(code, listSecrets(receiver)...)
}
