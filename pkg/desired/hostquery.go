package desired

import (
	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// HostQuery selects hosts: a name or a glob, a list of them, or a map of name, queue, os and tag.
type HostQuery struct {
	hosts.Query `yaml:",inline"`
	Pos         yamlnode.Pos `yaml:"-"`
}

// DecodeNode decodes any form of a query.
func (q *HostQuery) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.Kind != yamlnode.Map {
		node = node.Wrap("name")
	}
	q.Pos = node.Pos
	decoder.DecodeFields(node, q)
	for _, field := range node.Fields {
		if !field.Value.IsScalar() && len(field.Value.Items) == 0 {
			decoder.Errorf(field.Pos, "`%s` is empty; omit it to match any host", field.Key)
		}
	}
	if err := q.Validate(); err != nil {
		decoder.Errorf(node.Pos, "%v", err)
	}
}

// FindHosts returns the hosts that query matches, sorted by name. The caller must not modify the result.
func (s *State) FindHosts(query hosts.Query) []hosts.Host { return s.hostInventory.Find(query) }

// selectHost selects one of the hosts that query matches by hashing key. If no host matches, it records an error
// and returns nil.
func (s *State) selectHost(decoder *yamlnode.Decoder, query *HostQuery, key string) *Host {
	return s.Hosts[hosts.SelectByKey(s.requireMatchingHosts(decoder, query), key).Name]
}

// requireMatchingHosts returns the hosts that query matches, and records an error if no host matches.
func (s *State) requireMatchingHosts(decoder *yamlnode.Decoder, query *HostQuery) []hosts.Host {
	matches := s.FindHosts(query.Query)
	if len(matches) == 0 {
		suggestion := ""
		if len(query.Name) == 1 && s.Hosts[query.Name[0]] == nil {
			suggestion = suggestKey(decoder, query.Name[0], s.Hosts)
		}
		decoder.Errorf(query.Pos, "nothing in `hosts` matches %s%s", query.Query, suggestion)
	}
	return matches
}
