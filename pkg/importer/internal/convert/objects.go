package convert

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// airflowMask is the placeholder that Airflow's API returns for a secret.
const airflowMask = "***"

var ownershipMarkerPattern = regexp.MustCompile(` ?\[damper v\d+ [^\[\]]*\]`)

// ReadDescription returns a description without damper's ownership marker, which Airflow's exports include.
func ReadDescription(record *Record, keys ...string) *yamlnode.Node {
	description := record.ReadNonEmpty(keys...)
	if !ownershipMarkerPattern.MatchString(nodes.GetText(description)) {
		return description
	}
	if text := ownershipMarkerPattern.ReplaceAllString(nodes.GetText(description), ""); text != "" {
		return nodes.NewString(description.Pos, text)
	}
	return nil
}

// ReadPool returns a pool in damper's long form.
func ReadPool(record *Record, slots *yamlnode.Node, descriptionKeys ...string) *yamlnode.Node {
	pool := nodes.NewMap(record.Node.Pos)
	nodes.SetField(pool, "slots", slots)
	nodes.SetField(pool, "description", ReadDescription(record, descriptionKeys...))
	nodes.SetField(pool, "include_deferred", nodes.OmitFalse(record.ReadNonEmpty("include_deferred")))
	return pool
}

// DeclarePool adds pool, which is in long form, to Output.
func (c *Converter) DeclarePool(name, pool *yamlnode.Node) {
	if nodes.GetText(name) == "default_pool" && pool.Has("description") {
		// Every export contains Airflow's built-in description, which is immutable.
		if description := pool.Get("description"); nodes.GetText(description) != "Default pool" {
			c.Warnings.Add(description.Pos, "the description of default_pool is not imported: Airflow does not allow changing it")
		}
		pool = nodes.OmitKeys(pool, "description")
	}
	c.DeclareObject("pools", nodes.GetText(name), name.Pos, nodes.ToShortForm(pool, "slots"))
}

// DeclareVariable adds a variable to Output. settings is a map of the long form's other keys.
func (c *Converter) DeclareVariable(name, value, settings *yamlnode.Node) {
	key := nodes.GetText(name)
	switch {
	case strings.HasPrefix(key, "damper."):
		c.Warnings.Add(name.Pos, "`%s` is not imported: the variable is an internal damper record", key)
		return
	case isMasked(key, value):
		c.Warnings.Add(name.Pos, "`%s` is not imported: Airflow masked all or part of its value as %s", key, airflowMask)
		return
	case value.Kind == yamlnode.Null:
		value = nodes.NewString(value.Pos, "null") // the value that `airflow variables import` stores
	}
	value = secretscan.MarkJSONSecrets(key, value)
	// A bare map could be parsed as the long form, now or after the long form gains a key.
	if value.Kind == yamlnode.Map || len(settings.Fields) > 0 {
		value = value.Wrap("value")
		value.Fields = append(value.Fields, settings.Fields...)
	}
	c.DeclareObject("variables", key, name.Pos, value)
}

// DeclareConnection adds a connection to Output. fields has damper's keys and the source file's unconverted values.
func (c *Converter) DeclareConnection(name, fields *yamlnode.Node) {
	connection := nodes.NewMap(fields.Pos)
	for _, field := range fields.Fields {
		value := field.Value
		if field.Key == "extra" {
			if object, ok := nodes.ParseEmbeddedJSON(value); ok && object.Kind == yamlnode.Map && !value.Text.IsSecret() {
				value = object
			}
		}
		switch {
		case field.Key == "type" || field.Key == "description":
		case isMasked(field.Key, value):
			c.Warnings.Add(field.Pos, "`%s` is not imported, so the server keeps its value: Airflow masked all or part of it as %s", field.Key, airflowMask)
			continue
		default:
			value = secretscan.MarkJSONSecrets(field.Key, value)
		}
		nodes.SetField(connection, field.Key, value)
	}
	c.DeclareObject("connections", nodes.GetText(name), name.Pos, connection)
}

// ReadConnection reads a connection that has Airflow's keys, with or without Astro's conn_ prefix.
func ReadConnection(record *Record) *yamlnode.Node {
	fields := nodes.NewMap(record.Node.Pos)
	nodes.SetField(fields, "type", record.ReadNonEmpty("conn_type", "type"))
	for _, key := range []string{"host", "port", "schema", "login", "password"} {
		nodes.SetField(fields, key, record.ReadNonEmpty(key, "conn_"+key))
	}
	if nodes.GetText(fields.Get("port")) == "0" { // Astro writes 0 for an unset port
		fields = nodes.OmitKeys(fields, "port")
	}
	if uri := record.ReadNonEmpty("uri", "conn_uri"); uri != nil && len(fields.Fields) == 0 {
		nodes.SetField(fields, "uri", uri)
		record.WarnUnsupported("the connection's URI is used", "extra", "conn_extra", "extra_dejson")
	} else {
		record.WarnUnsupported("the connection's other fields are used", "uri", "conn_uri")
		nodes.SetField(fields, "extra", record.ReadNonEmpty("extra", "conn_extra", "extra_dejson"))
	}
	nodes.SetField(fields, "description", ReadDescription(record, "description", "conn_description"))
	return fields
}

func isMasked(key string, value *yamlnode.Node) bool {
	return nodes.HasMatchingScalar(key, value, func(key string, scalar *yamlnode.Node) bool {
		text := nodes.GetText(scalar)
		return text == airflowMask && secret.IsSecretName(key) ||
			strings.Contains(text, `"`+airflowMask+`"`) || strings.Contains(text, ":"+airflowMask+"@")
	})
}
