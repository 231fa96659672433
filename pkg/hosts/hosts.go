// Package hosts filters hosts by their attributes, and distributes work among them.
package hosts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
)

// Host holds the attributes of a machine that queries and selection use.
type Host struct {
	Name   string
	OS     string
	Queues []string
	Tags   []string
	// Size is the host's weight in SelectByKey. A host of size 0 is drained.
	Size int
}

// Query matches a host if, for each non-empty field, one of the field's globs
// matches the corresponding attribute. The zero Query matches every host.
type Query struct {
	// Name holds globs for the host's name.
	Name []string `yaml:"name"`
	// Queue holds globs for any of the host's queues.
	Queue []string `yaml:"queue"`
	// OS holds globs for the host's operating system.
	OS []string `yaml:"os"`
	// Tag holds globs for any of the host's tags.
	Tag []string `yaml:"tag"`
}

// Validate returns an error if a glob is malformed.
func (q Query) Validate() error {
	for _, glob := range slices.Concat(q.Name, q.Queue, q.OS, q.Tag) {
		if resource.IsMalformedGlob(glob) {
			return fmt.Errorf("the glob %q has an unclosed [ or ends in a backslash", glob)
		}
	}
	return nil
}

// Filter returns the hosts that q matches, in the order of candidates. The result may be candidates itself.
func (q Query) Filter(candidates []Host) []Host {
	isMismatch := func(host Host) bool { return !q.matchesHost(host) }
	firstIndex := slices.IndexFunc(candidates, isMismatch)
	if firstIndex < 0 {
		return slices.Clip(candidates)
	}
	matches := slices.Clone(candidates)
	return matches[:firstIndex+len(slices.DeleteFunc(matches[firstIndex:], isMismatch))]
}

func (q Query) matchesHost(host Host) bool {
	return matchAnyGlob(q.Name, host.Name) && matchAnyGlob(q.Queue, host.Queues...) && matchAnyGlob(q.Tag, host.Tags...) && matchAnyGlob(q.OS, host.OS)
}

// matchAnyGlob reports whether one of globs matches one of values, or globs is empty.
func matchAnyGlob(globs []string, values ...string) bool {
	for _, glob := range globs {
		if slices.ContainsFunc(values, func(value string) bool { return resource.MatchGlob(glob, value) }) {
			return true
		}
	}
	return len(globs) == 0
}

func (q Query) String() string {
	var parts []string
	for i, globs := range [][]string{q.Name, q.Queue, q.OS, q.Tag} {
		if len(globs) > 0 {
			parts = append(parts, [...]string{"name", "queue", "os", "tag"}[i]+"="+strings.Join(globs, ","))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// IsZero reports whether q has no globs, and therefore matches every host.
func (q Query) IsZero() bool { return len(q.Name)+len(q.Queue)+len(q.OS)+len(q.Tag) == 0 }
