package resource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// ID identifies one object, as kind/name.
type ID struct {
	Kind Kind
	Name string
}

// ID returns the ID of the object of this kind with that name.
func (k Kind) ID(name string) ID { return ID{k, name} }

// ParseID parses kind/name. The name may be a glob.
func ParseID(text string) (ID, error) {
	kind, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	id := ID{Kind(strings.ToLower(kind)), name}
	if name == "" {
		return id, fmt.Errorf("%q is not an ID; write kind/name, such as pool/etl or 'dag/*'", text)
	}
	var knownKinds []string
	for _, candidate := range Kinds {
		if MatchGlob(string(id.Kind), string(candidate)) {
			return id, nil
		}
		knownKinds = append(knownKinds, string(candidate))
	}
	return id, fmt.Errorf("unknown kind in %q%s", text, textutil.FormatSuggestion(kind, knownKinds))
}

func (id ID) String() string { return string(id.Kind) + "/" + id.Name }

// MarshalText returns kind/name.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText parses kind/name.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// Compare orders IDs by the write order of their kinds, and then by name.
func (id ID) Compare(other ID) int {
	if id.Kind == other.Kind {
		return cmp.Compare(id.Name, other.Name)
	}
	return cmp.Compare(slices.Index(Kinds, id.Kind), slices.Index(Kinds, other.Kind))
}

// Matches reports whether id, interpreted as a glob, matches other.
func (id ID) Matches(other ID) bool {
	return MatchGlob(string(id.Kind), string(other.Kind)) && MatchGlob(id.Name, other.Name)
}

// Selector selects objects by IDs that may be globs. An empty Selector matches all objects.
type Selector []ID

// ParseSelector parses the IDs of a command-line flag.
func ParseSelector(texts []string) (Selector, error) {
	selector := make(Selector, len(texts))
	for i, text := range texts {
		if err := selector[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return selector, nil
}

// Matches reports whether s selects id.
func (s Selector) Matches(id ID) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(glob ID) bool { return glob.Matches(id) })
}

// MatchesKind reports whether s may select objects of kind.
func (s Selector) MatchesKind(kind Kind) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(glob ID) bool { return MatchGlob(string(glob.Kind), string(kind)) })
}
