package receivers

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

const (
	discordMaxTitleBytes       = 256
	discordMaxDescriptionBytes = 4096

	discordUserAgent          = "DiscordBot (https://github.com/damper-ctl/damper, 1)"
	discordUnknownWebhookCode = 10015
)

// discordChannelErrors describes the error codes that concern the configured channel and not the event, regardless
// of the HTTP status.
var discordChannelErrors = map[int]string{
	50008:  "`channel` is not a text channel",
	50083:  "the thread is archived",
	160005: "the thread is locked",
	220001: "the webhook of a forum channel requires thread_id in its URL",
}

var discordMarkupPattern = regexp.MustCompile("[\\\\*_~`|<>@#\\[\\]():-]")

type discordMessage struct {
	Embeds          []discordEmbed `json:"embeds"`
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

type discordEmbed struct {
	Title       string `json:"title"`
	Description string `json:"description"`
	URL         string `json:"url,omitempty"`
}

func sendDiscord(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	message := discordMessage{Embeds: []discordEmbed{buildDiscordEmbed(event)}}
	if receiver.Channel != "" {
		endpoint := parseURL(receiver.API, "https://discord.com").JoinPath("api/v10/channels", receiver.Channel, "messages")
		return postDiscordMessage(ctx, receiver, endpoint, http.Header{"Authorization": {"Bot " + revealTrimmed(receiver.Discord)}}, message)
	}
	// Without wait=true, Discord reports success for a message that it then fails to save.
	endpoint := parseURL(receiver.Discord, "")
	query := endpoint.Query()
	query.Set("wait", "true")
	endpoint.RawQuery = query.Encode()
	return postDiscordMessage(ctx, receiver, endpoint, http.Header{}, message)
}

func postDiscordMessage(ctx context.Context, receiver *desired.Receiver, endpoint *url.URL, header http.Header, message discordMessage) error {
	header.Set("User-Agent", discordUserAgent)
	responseBody, err := postJSON(ctx, receiver, endpoint, header, message)
	rejection, isRejection := errors.AsType[RejectionError](err)
	if !isRejection {
		return err
	}
	var errorResponse struct {
		Code int `json:"code"`
	}
	_ = json.Unmarshal(responseBody, &errorResponse) // any other body format yields code 0
	switch description := discordChannelErrors[errorResponse.Code]; {
	case errorResponse.Code == discordUnknownWebhookCode:
		// Discord restricts a client that repeatedly calls a deleted webhook.
		return RejectionError{message: rejection.message + ": the `discord` webhook does not exist", NeedsNewConfig: true}
	case description != "":
		return RejectionError{message: rejection.message + ": " + description}
	}
	return rejection
}

func buildDiscordEmbed(event model.Event) discordEmbed {
	embed := discordEmbed{
		Title:       escapeDiscordText(formatChatTitle(event), discordMaxTitleBytes),
		Description: escapeDiscordText(event.FormatBody(), discordMaxDescriptionBytes),
	}
	if isValidDiscordLink(event.URL) {
		embed.URL = event.URL
	} else if event.URL != "" {
		embed.Description = model.TruncateText(embed.Description+"\n"+escapeDiscordText(event.URL, maxLinkBytes), discordMaxDescriptionBytes)
	}
	return embed
}

// isValidDiscordLink requires a dot in the host name, because Discord otherwise rejects the whole message.
func isValidDiscordLink(link string) bool {
	parsedURL, err := url.Parse(link)
	return err == nil && len(link) <= maxLinkBytes && strings.Contains(parsedURL.Hostname(), ".")
}

func escapeDiscordText(text string, maxBytes int) string {
	return model.TruncateText(discordMarkupPattern.ReplaceAllString(text, `\$0`), maxBytes)
}
