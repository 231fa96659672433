package desired

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// connectionURIPattern is used instead of net/url because Airflow's URIs are not
// URLs: the host may be percent-encoded, and may have a separate protocol.
var connectionURIPattern = regexp.MustCompile(`^([A-Za-z][\w+.-]*)://(?:([A-Za-z][\w+.-]*)://)?` +
	`(?:([^/?#:]*)(?::([^/?#]*))?@)?(?:\[([^\]]*)\]|([^/?#:@]*))(?::(\d*))?(?:/([^?#@]*))?(?:\?([^#]*))?$`)

// The indexes of the capture groups of connectionURIPattern.
const (
	uriScheme = iota + 1
	uriHostProtocol
	uriLogin
	uriPassword
	uriIPv6Host
	uriHost
	uriPort
	uriSchema
	uriQuery
)

var errInvalidURI = errors.New("expected a URI such as postgres://login:password@host:5432/schema?key=value, " +
	"with any / ? # or % in its parts percent-encoded")

// setFieldsFromURI parses uri as Airflow does. If uri is a secret, so is every field except Type.
func (c *Connection) setFieldsFromURI(uri secret.Text) error {
	if uri.IsUnresolved() {
		for _, field := range []*secret.Text{&c.Type, &c.Host, &c.Port, &c.Schema, &c.Login} {
			*field = uri
		}
		c.Password = &uri
		c.StoredExtra = new(NewDocument(uri))
		return nil
	}
	groups := connectionURIPattern.FindStringSubmatch(strings.TrimSpace(uri.Reveal()))
	if groups == nil {
		return errInvalidURI
	}
	for i := uriScheme; i < uriQuery; i++ {
		unescapedText, err := url.PathUnescape(groups[i])
		if err != nil || !utf8.ValidString(unescapedText) {
			return errInvalidURI
		}
		groups[i] = unescapedText
	}
	scheme := strings.ToLower(groups[uriScheme])
	if scheme == "postgresql" {
		scheme = "postgres"
	}
	host := cmp.Or(groups[uriIPv6Host], groups[uriHost])
	if groups[uriHostProtocol] != "" {
		host = groups[uriHostProtocol] + "://" + host
	}
	c.Type = secret.Plain(strings.ReplaceAll(scheme, "-", "_"))
	c.Host = secret.Derive(host, uri)
	c.Login = secret.Derive(groups[uriLogin], uri)
	c.Port = secret.Derive(groups[uriPort], uri)
	c.Schema = secret.Derive(groups[uriSchema], uri)
	if groups[uriPassword] != "" {
		c.Password = new(secret.New(groups[uriPassword]))
	}
	if !isValidConnectionPort(c.Port) {
		return errInvalidURI
	}
	if groups[uriQuery] == "" {
		return nil
	}
	parameters, err := parseURIQuery(groups[uriQuery])
	if err != nil {
		return err
	}
	if extra := parameters.Get("__extra__"); extra != nil {
		c.StoredExtra = new(NewDocument(secret.Derive(extra.Text.Reveal(), uri)))
		return nil
	}
	c.StoredExtra = new(NewDocument(secret.Derive(parameters.JSON().Reveal(), uri)))
	c.textExtra = c.StoredExtra
	decodedParameters := parameters.Rewrite(func(_ string, value *yamlnode.Node) *yamlnode.Node {
		decoded, _ := yamlnode.ParseJSON(value.Text)
		return cmp.Or(decoded, value)
	})
	c.decodedExtra = new(NewDocument(secret.Derive(decodedParameters.JSON().Reveal(), uri)))
	return nil
}

// parseURIQuery returns the parameters of a URI's query as a map of strings.
func parseURIQuery(query string) (*yamlnode.Node, error) {
	parameters := &yamlnode.Node{Kind: yamlnode.Map}
	valuesByKey := map[string]*yamlnode.Node{}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		rawKey, rawValue, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(rawKey)
		value, valueErr := url.QueryUnescape(rawValue)
		if keyErr != nil || valueErr != nil || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, errInvalidURI
		}
		if valuesByKey[key] == nil {
			valuesByKey[key] = &yamlnode.Node{Kind: yamlnode.String}
			parameters.Fields = append(parameters.Fields, yamlnode.Field{Key: key, Value: valuesByKey[key]})
		}
		valuesByKey[key].Text = secret.Plain(value) // a repeated key overwrites the earlier value
	}
	return parameters, nil
}

// WithDecodedURIQuery returns the connection as the Airflow releases that decode each value of a URI's query as
// JSON would store it. Its fingerprints are those of c, so an upgrade of Airflow is not misinterpreted as a change
// of the declaration.
func (c *Connection) WithDecodedURIQuery() *Connection {
	if c.decodedExtra == nil {
		return c
	}
	decoded := *c
	decoded.StoredExtra = c.decodedExtra
	return &decoded
}
