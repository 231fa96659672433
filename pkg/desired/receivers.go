package desired

import (
	"errors"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Receiver is a destination for alerts. It sets exactly one of webhook, slack, discord, pagerduty, alertmanager and email.
type Receiver struct {
	// Webhook is a URL that receives each event as JSON.
	Webhook secret.Text `yaml:"webhook,secret"`
	// Slack is an incoming webhook URL or, with `channel`, a bot token.
	Slack secret.Text `yaml:"slack,secret"`
	// Discord is a webhook URL or, with `channel`, a bot token.
	Discord secret.Text `yaml:"discord,secret"`
	// PagerDuty is an integration key of the Events API v2.
	PagerDuty secret.Text `yaml:"pagerduty,secret"`
	// Alertmanager is the URL of a Prometheus Alertmanager.
	Alertmanager secret.Text `yaml:"alertmanager,secret"`
	// Email lists the recipient addresses. It requires `smtp` and `from`.
	Email []Address `yaml:"email"`

	// Channel is the channel that a bot posts to: a name or an ID in Slack, an ID in Discord.
	Channel string `yaml:"channel"`
	// API overrides the API base URL of a bot or of PagerDuty, for example with https://events.eu.pagerduty.com.
	API secret.Text `yaml:"api,secret"`
	// Headers are added to each request.
	Headers map[string]secret.Text `yaml:"headers,secret"`
	// SMTP is the mail server: smtp://HOST:PORT with STARTTLS, smtps:// with TLS, or smtp+plain:// with neither.
	SMTP secret.Text `yaml:"smtp,secret"`
	// Username is the account for the mail server, or for HTTP basic authentication.
	Username secret.Text `yaml:"username"`
	// Password is the password of `username`.
	Password secret.Text `yaml:"password,secret"`
	// From is the sender address of email.
	From Address `yaml:"from"`

	// Threshold is the lowest priority to deliver. The default is P5.
	Threshold Priority `yaml:"threshold"`
	// Events are the event types to deliver, including their resolutions. The default is run_failed.
	Events []Event `yaml:"events"`
	// DAGs filters events by DAG ID, glob or "tag:NAME". The default is all DAGs.
	DAGs []string `yaml:"dags"`

	// Name is the receiver's key in `alerts`.
	Name string `yaml:"-"`
	// Service is the key that selects the receiver's type, such as webhook.
	Service string `yaml:"-"`
}

const maxReceiverNameLength = 64

// optionKeysByService lists the service-specific keys that each service accepts.
var optionKeysByService = map[string][]string{
	"webhook":      {"headers", "username", "password"},
	"alertmanager": {"headers", "username", "password"},
	"slack":        {"headers", "channel", "api"},
	"discord":      {"headers", "channel", "api"},
	"pagerduty":    {"headers", "api"},
	"email":        {"smtp", "from", "username", "password"},
}

var (
	headerNamePattern       = regexp.MustCompile(`^[\w-]+$`)
	discordChannelIDPattern = regexp.MustCompile(`^\d+$`)
)

// DecodeNode decodes and validates a receiver.
func (r *Receiver) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	r.Threshold = LowestPriority
	r.Events = []Event{RunFailed}
	if !decoder.DecodeFields(node, r) {
		return
	}
	serviceKeys := slices.DeleteFunc(node.Keys(), func(key string) bool { return optionKeysByService[key] == nil || !node.Has(key) })
	if len(serviceKeys) != 1 {
		decoder.Errorf(node.Pos, "set exactly one of webhook, slack, discord, pagerduty, alertmanager and email")
		return
	}
	r.Service = serviceKeys[0]
	allowedKeys := append([]string{r.Service, "threshold", "events", "dags"}, optionKeysByService[r.Service]...)
	for _, field := range node.Fields {
		if node.Has(field.Key) && !slices.Contains(allowedKeys, field.Key) {
			decoder.Errorf(field.Pos, "`%s` is not valid with `%s`", field.Key, r.Service)
		}
		if field.Value.Kind == yamlnode.List && len(field.Value.Items) == 0 {
			decoder.Errorf(field.Pos, "`%s` is empty, so nothing would be sent", field.Key)
		}
	}
	if node.Has("username") || node.Has("password") {
		decoder.Require(node, "username", "password")
	}
	for name := range r.Headers {
		if !headerNamePattern.MatchString(name) {
			decoder.Errorf(node.Get("headers").Pos, "headers: a name may contain only letters, digits, _ and -")
		}
	}
	for _, pattern := range r.DAGs {
		if resource.IsMalformedGlob(pattern) {
			decoder.Errorf(node.Get("dags").Pos, "dags: `%s` has an unclosed [ or ends in a backslash", pattern)
		}
	}
	r.validateDestination(decoder, node)
}

func (r *Receiver) validateDestination(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	const expectedHTTPURL = "an http:// or https:// URL"
	validateURL(decoder, node, "api", expectedHTTPURL, "http", "https")
	destination := node.Get(r.Service)
	isChatService := r.Service == "slack" || r.Service == "discord"
	switch {
	case r.Service == "email":
		decoder.Require(node, "smtp", "from")
		validateURL(decoder, node, "smtp", "a URL such as smtp://mail.example.com:587, smtps:// or smtp+plain://", "smtp", "smtps", "smtp+plain")
	case r.Service == "pagerduty" || isChatService && r.Channel != "":
		if destination.Text.IsZero() || strings.Contains(destination.Text.Reveal(), "://") {
			decoder.Errorf(destination.Pos, "%s: expected an integration key or a bot token, not a URL or an empty string", r.Service)
		}
		if r.Service == "discord" && !discordChannelIDPattern.MatchString(r.Channel) {
			decoder.Errorf(node.Get("channel").Pos, "channel: expected a numeric channel ID")
		}
	case isChatService && node.Has("api"):
		decoder.Require(node, "channel")
	case isChatService:
		validateURL(decoder, node, r.Service, "a webhook URL; a bot token needs `channel`", "http", "https")
	default:
		validateURL(decoder, node, r.Service, expectedHTTPURL, "http", "https")
	}
}

// validateURL checks that the value of key is a URL with one of schemes. The error omits the value, which is a secret.
func validateURL(decoder *yamlnode.Decoder, node *yamlnode.Node, key, expected string, schemes ...string) {
	value := node.Get(key)
	if !node.Has(key) || value.Text.IsUnresolved() {
		return
	}
	parsedURL, err := url.Parse(strings.TrimSpace(value.Text.Reveal()))
	if err != nil || parsedURL.Hostname() == "" || !slices.Contains(schemes, parsedURL.Scheme) {
		decoder.Errorf(value.Pos, "%s: expected %s", key, expected)
	}
}

// SetKey records and validates the receiver's name.
func (r *Receiver) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	r.Name = field.Key
	if r.Name == "" || !isValidAirflowID(r.Name) || utf8.RuneCountInString(r.Name) > maxReceiverNameLength {
		decoder.Errorf(field.Pos, "a receiver name must consist of 1 to %d letters, digits, _, . and -", maxReceiverNameLength)
	}
}

// MatchesDAG reports whether the receiver's `dags` filter matches the DAG with id and tags.
func (r *Receiver) MatchesDAG(id string, tags []string) bool {
	return len(r.DAGs) == 0 || slices.ContainsFunc(r.DAGs, func(pattern string) bool { return resource.MatchDAGPattern(pattern, id, tags) })
}

// Address is an email address, with an optional display name.
type Address string

// UnmarshalText validates the address.
func (a *Address) UnmarshalText(text []byte) error {
	if _, err := mail.ParseAddress(string(text)); err != nil {
		return errors.New("expected one address, such as data@example.com; use a list for several")
	}
	*a = Address(text)
	return nil
}
