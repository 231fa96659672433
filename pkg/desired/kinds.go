package desired

import (
	"iter"
	"maps"

	"github.com/damper-ctl/damper/pkg/resource"
)

// kindIndex counts and looks up the declared objects of one kind.
type kindIndex struct {
	count    int
	contains func(name string) bool
	names    iter.Seq[string]
}

func indexSection[T any](section map[string]*T) kindIndex {
	return kindIndex{count: len(section), names: maps.Keys(section), contains: func(name string) bool { return section[name] != nil }}
}

// indexKind returns the index over the field of State that declares kind. Kinds that are derived from other sections have no index.
func (s *State) indexKind(kind resource.Kind) kindIndex {
	switch kind {
	case resource.KindPool:
		return indexSection(s.Pools)
	case resource.KindVariable:
		return indexSection(s.Variables)
	case resource.KindConnection:
		return indexSection(s.Connections)
	case resource.KindRole:
		return indexSection(s.Roles)
	case resource.KindUser:
		return indexSection(s.Users)
	case resource.KindJob:
		return indexSection(s.Jobs)
	case resource.KindProgram:
		return indexSection(s.Programs)
	case resource.KindDAG:
		// A pattern may select by tag, which cannot be determined from the ID.
		return kindIndex{count: s.CountPauseRules(), names: maps.Keys(s.DAGs), contains: func(name string) bool { return s.DAGs[name] != nil || len(s.patternRules) > 0 }}
	}
	return indexSection[Origin](nil)
}

// CountDeclared returns the number of declarations in the section of a kind.
func (s *State) CountDeclared(kind resource.Kind) int { return s.indexKind(kind).count }

// CountDeclaredOrDerived is CountDeclared, but also counts the kinds that are derived from other sections.
func (s *State) CountDeclaredOrDerived(kind resource.Kind) int {
	switch kind {
	case resource.KindDAGFile:
		return s.CountDAGFiles()
	case resource.KindWorkload:
		return len(s.Workloads())
	}
	return s.CountDeclared(kind)
}

// ListDeclaredNames returns the keys of the section of a kind, in any order.
func (s *State) ListDeclaredNames(kind resource.Kind) iter.Seq[string] {
	return s.indexKind(kind).names
}

// MayDeclare reports whether the section of id's kind declares id, or has a pattern that may match id.
func (s *State) MayDeclare(id resource.ID) bool { return s.indexKind(id.Kind).contains(id.Name) }
