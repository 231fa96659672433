package reconcile

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// AllObjects is the key that selects all objects. An ID without a name
// selects all objects of its kind.
var AllObjects = resource.ID{}

// Scope is the set of objects that a pass reads.
type Scope map[resource.ID]bool

// NewScope returns the scope that contains keys.
func NewScope(keys ...resource.ID) Scope {
	scope := make(Scope, len(keys))
	for _, key := range keys {
		scope[key] = true
	}
	return scope
}

// Contains reports whether the scope contains an object.
func (s Scope) Contains(id resource.ID) bool { return s[AllObjects] || s[id.Kind.ID("")] || s[id] }

// Overlaps reports whether the scope contains any object that key selects.
func (s Scope) Overlaps(key resource.ID) bool {
	return s.Contains(key) || key.Name == "" && s.containsAnyOf(key.Kind)
}

// Names returns the sorted names of a kind in the scope, or all=true if it contains the whole kind.
func (s Scope) Names(kind resource.Kind) (names []string, all bool) {
	if s.Contains(kind.ID("")) {
		return nil, true
	}
	for id := range s {
		if id.Kind == kind {
			names = append(names, id.Name)
		}
	}
	slices.Sort(names)
	return names, false
}

func (s Scope) containsAnyOf(kind resource.Kind) bool {
	names, all := s.Names(kind)
	return all || len(names) > 0
}
