package reconcile

import (
	"context"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// resolveScope returns the narrowest scope that contains the objects that options select.
func (e *Engine) resolveScope(ctx context.Context, state *desired.State, options Options) Scope {
	if options.Changed != nil {
		return options.Changed
	}
	if len(options.Only) == 0 {
		return NewScope(AllObjects)
	}
	scope := Scope{}
	for _, handler := range e.Handlers {
		for _, selector := range options.Only {
			if resource.MatchGlob(string(selector.Kind), string(handler.Kind)) {
				maps.Copy(scope, handler.resolveName(ctx, state, selector.Name))
			}
		}
	}
	return scope
}

// resolveName returns the keys for a name, which may be a glob.
func (h Handler) resolveName(ctx context.Context, state *desired.State, name string) Scope {
	if !resource.IsGlob(name) {
		return NewScope(h.Kind.ID(name))
	}
	prefix := resource.GetGlobPrefix(name)
	if prefix == "" || h.SearchNames == nil {
		return NewScope(h.Kind.ID(""))
	}
	liveNames, err := h.SearchNames(ctx, prefix)
	if err != nil { // the read of the whole kind reports an error that persists
		return NewScope(h.Kind.ID(""))
	}
	scope := Scope{}
	for _, candidate := range slices.AppendSeq(liveNames, state.ListDeclaredNames(h.Kind)) {
		if resource.MatchGlob(name, candidate) {
			scope[h.Kind.ID(candidate)] = true
		}
	}
	return scope
}

// widenScope returns the scope that the guards need in order to evaluate the objects that --only selects, or nil if
// that is the observed one. The mass-delete guard counts all orphans, a create may be the rename of one,
// and any object may show that the server is another environment's.
func widenScope(state *desired.State, observed Observation, options Options) Scope {
	if options.IsService || options.Previous != nil || options.Changed != nil || observed.Scope[AllObjects] {
		return nil
	}
	if mayConflictWithEnvironment(state, observed) {
		return NewScope(AllObjects)
	}
	if state.Owner == "" {
		return nil
	}
	scope := maps.Clone(observed.Scope)
	for object := range allObjects(observed.Snapshots) {
		switch {
		case !observed.Scope.Contains(object.ID) || !options.Only.Matches(object.ID):
		case state.Prune && object.IsOrphan(state):
			return NewScope(AllObjects)
		case object.Desired != nil && !object.Exists && mayBeRenamed(object):
			scope[object.ID.Kind.ID("")] = true
		}
	}
	if len(scope) == len(observed.Scope) {
		return nil
	}
	return scope
}
