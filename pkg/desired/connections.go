package desired

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const maxConnectionIDLength = 200

// Connection is an Airflow connection, declared as fields or as a URI.
type Connection struct {
	Origin `yaml:",inline"`
	// URI sets type, host, port, schema, login, password and extra, in Airflow's URI format.
	URI *secret.Text `yaml:"uri,secret"`
	// Type is Airflow's connection type, such as postgres or http.
	Type secret.Text `yaml:"type"`
	// Host is the server's name or address.
	Host secret.Text `yaml:"host"`
	// Port is the server's port.
	Port secret.Text `yaml:"port"`
	// Schema is the database or schema.
	Schema secret.Text `yaml:"schema"`
	// Login is the username.
	Login secret.Text `yaml:"login"`
	// Password is left unchanged if omitted. Airflow cannot clear a password.
	Password *secret.Text `yaml:"password,secret"`
	// Extra is a map, or JSON text. It is left unchanged if omitted, and cleared by {}.
	Extra *yamlnode.Node `yaml:"extra"`
	// Description is left unchanged if omitted, and cleared by "".
	Description *string `yaml:"description"`
	// Team is the team that the connection belongs to, on Airflow 3.2 and later. It is left unchanged if omitted, and cleared by "".
	Team *Team `yaml:"team"`
	// AllowPlaintext permits writing a credential that Airflow copies unmasked into its audit log.
	AllowPlaintext bool `yaml:"allow_plaintext"`

	// StoredExtra is the desired `extra` in Airflow; nil leaves it unchanged.
	StoredExtra *Document `yaml:"-"`

	// The `extra` of a URI's query, with its values as text and decoded as JSON. Both are nil without such a query.
	textExtra, decodedExtra *Document
}

// DecodeNode decodes a connection, and expands its URI to fields.
func (c *Connection) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.IsScalar() {
		decoder.Errorf(node.Pos, "expected a map; write a URI as {uri: ...}")
		return
	}
	if !decoder.DecodeFields(node, c) {
		return
	}
	if c.URI != nil {
		c.decodeURI(decoder, node)
		return
	}
	decoder.Require(node, "type")
	if !isValidConnectionPort(c.Port) {
		decoder.Errorf(node.Get("port").Pos, "the port must be a number between 1 and 65535")
	}
	if c.Password != nil && c.Password.IsZero() {
		c.Password = nil
	}
	if c.Extra != nil {
		c.decodeExtra(decoder)
	}
}

func (c *Connection) decodeURI(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	for _, key := range []string{"type", "host", "port", "schema", "login", "password", "extra"} {
		if node.Has(key) {
			decoder.Errorf(node.Get(key).Pos, "set `uri` or `%s`, not both", key)
		}
	}
	if err := c.setFieldsFromURI(node.Get("uri").Text); err != nil {
		decoder.Errorf(node.Get("uri").Pos, "%v", err)
	}
}

func (c *Connection) decodeExtra(decoder *yamlnode.Decoder) {
	if c.Extra.IsScalar() && c.Extra.Text.IsZero() {
		c.Extra = &yamlnode.Node{Kind: yamlnode.Map, Pos: c.Extra.Pos}
	}
	extra := decodeDocument(decoder, c.Extra)
	if !extra.Text.IsUnresolved() && (extra.Tree == nil || extra.Tree.Kind != yamlnode.Map) {
		decoder.Errorf(c.Extra.Pos, "`extra` must be a map, or a string that contains a JSON object")
	}
	c.StoredExtra = &extra
}

// isValidConnectionPort reports whether port is omitted, unresolved, or between 1 and 65535.
func isValidConnectionPort(port secret.Text) bool {
	number, err := strconv.ParseUint(strings.TrimSpace(port.Reveal()), 10, 16)
	return port.IsZero() || port.IsUnresolved() || err == nil && number > 0
}

// SetKey records and validates the connection's ID.
func (c *Connection) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	c.setAirflowName(decoder, field, maxConnectionIDLength)
	if !isValidAirflowID(c.Name) {
		decoder.Errorf(field.Pos, "Airflow accepts only letters, digits, _, . and - in a connection ID")
	}
}

// Spec returns the input of a marker's fingerprints. See Document.Spec.
func (c *Connection) Spec() []secret.Text { return c.listSpec(Document.Spec) }

// LegacySpec returns the input of the fingerprints in a format 1 marker.
func (c *Connection) LegacySpec() []secret.Text { return c.listSpec(Document.LegacySpec) }

// CanonicalValue returns the declared values. See Document.CanonicalValue.
func (c *Connection) CanonicalValue() []secret.Text {
	if c.URI != nil && len(c.URI.References()) > 0 {
		return []secret.Text{*c.URI}
	}
	return c.listFields(func(extra Document) []secret.Text { return []secret.Text{extra.CanonicalValue()} })
}

func (c *Connection) listSpec(listExtra func(Document) []secret.Text) []secret.Text {
	if c.URI != nil && c.Host.IsSecret() {
		return []secret.Text{secret.Derive(c.URI.Reveal(), *c.URI)} // the template may contain a literal password
	}
	return c.listFields(listExtra)
}

func (c *Connection) listFields(listExtra func(Document) []secret.Text) []secret.Text {
	fields := []secret.Text{c.Type, c.Host, c.Port, c.Schema, c.Login}
	if c.Password != nil {
		fields = append(fields, secret.Plain("password"), *c.Password)
	}
	if c.StoredExtra != nil {
		fields = append(fields, secret.Plain("extra"))
		fields = append(fields, listExtra(*cmp.Or(c.textExtra, c.StoredExtra))...)
	}
	return fields
}
