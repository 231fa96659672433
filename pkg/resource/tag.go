package resource

import (
	"slices"
	"strings"
)

// TagPrefix starts a pattern that selects DAGs by tag, as in "tag:production".
const TagPrefix = "tag:"

// MatchDAGPattern reports whether pattern, which is an ID, a glob or "tag:GLOB", matches the DAG with dagID and tags.
func MatchDAGPattern(pattern, dagID string, tags []string) bool {
	if tagGlob, isTagPattern := strings.CutPrefix(pattern, TagPrefix); isTagPattern {
		return slices.ContainsFunc(tags, func(tag string) bool { return MatchGlob(strings.TrimSpace(tagGlob), tag) })
	}
	return MatchGlob(pattern, dagID)
}

// SelectsByTag reports whether id selects DAGs by their tags.
func (id ID) SelectsByTag() bool {
	return strings.HasPrefix(id.Name, TagPrefix) && MatchGlob(string(id.Kind), string(KindDAG))
}

// MatchesTagged is Matches for an object with tags. Only DAGs have tags.
func (id ID) MatchesTagged(other ID, tags []string) bool {
	if other.Kind == KindDAG && id.SelectsByTag() {
		return MatchDAGPattern(id.Name, other.Name, tags)
	}
	return id.Matches(other)
}
