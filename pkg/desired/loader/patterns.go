package loader

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
)

// MaxSelectedEnvironments limits the environments of one process.
const MaxSelectedEnvironments = 100

// EnvironmentPatterns holds the values of --env: names and globs.
type EnvironmentPatterns []string

// MaySelectSeveral depends only on the patterns, so that the format of the output does not change with the number of matches.
func (p EnvironmentPatterns) MaySelectSeveral() bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return resource.IsGlob(pattern) || pattern != p[0] })
}

// Validate returns an error for a pattern that can match no name.
func (p EnvironmentPatterns) Validate() error {
	for _, pattern := range p {
		switch {
		case pattern == "" && p.MaySelectSeveral():
			return errors.New("one --env is empty; check for an empty shell variable")
		case resource.IsGlob(pattern) && resource.IsMalformedGlob(pattern):
			return fmt.Errorf("--env %s: the glob is malformed", pattern)
		}
	}
	return nil
}

// IsComplete reports whether every file was read and merged without an error. Otherwise Environments may lack names.
func (t *Tree) IsComplete() bool { return len(t.errs) == 0 }

// MatchEnvironments returns each matching name once: in the order of patterns, and for a glob in the order of declaration.
func (t *Tree) MatchEnvironments(patterns EnvironmentPatterns) ([]string, error) {
	if !t.IsComplete() {
		return nil, t.addFormatHints(t.errs)
	}
	var names []string
	for _, pattern := range patterns {
		for _, name := range t.Environments() {
			if name == "" || !resource.MatchGlob(pattern, name) || slices.Contains(names, name) {
				continue
			}
			if len(names) == MaxSelectedEnvironments {
				return nil, fmt.Errorf("--env selects more than %d environments; split them between several processes", MaxSelectedEnvironments)
			}
			names = append(names, name)
		}
	}
	return names, nil
}

// RequireMatches returns an error for the first pattern that matches no environment.
func (t *Tree) RequireMatches(patterns EnvironmentPatterns) error {
	names := t.Environments()
	for _, pattern := range patterns {
		switch {
		case slices.ContainsFunc(names, func(name string) bool { return resource.MatchGlob(pattern, name) }):
		case resource.IsGlob(pattern) && len(names) > 0:
			return fmt.Errorf("--env %s: the glob matches no environment; the configuration has %s", pattern, strings.Join(names, ", "))
		default:
			_, err := t.findEnvironment(pattern)
			return err
		}
	}
	return nil
}

// SelectEnvironments is MatchEnvironments, but fails if a pattern matches nothing, which is usually a typing error.
func (t *Tree) SelectEnvironments(patterns EnvironmentPatterns) ([]string, error) {
	names, err := t.MatchEnvironments(patterns)
	if err != nil {
		return nil, err
	}
	return names, t.RequireMatches(patterns)
}
