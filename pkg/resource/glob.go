package resource

import (
	"path"
	"strings"
)

// IsGlob reports whether name contains *, ? or [.
func IsGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

// GetGlobPrefix returns the literal text with which every name that matches glob starts.
func GetGlobPrefix(glob string) string { return glob[:strings.IndexAny(glob+"*", `*?[\`)] }

// IsMalformedGlob reports whether glob has an unclosed [ or ends in a backslash.
func IsMalformedGlob(glob string) bool {
	_, err := path.Match(glob, "")
	return err != nil
}

// MatchGlob reports whether name equals or matches glob. As in a shell, [!a] is a
// negation. Names are not paths, so a * also matches slashes.
func MatchGlob(glob, name string) bool {
	if glob == name || !IsGlob(glob) {
		return glob == name
	}
	glob = strings.ReplaceAll(strings.ReplaceAll(glob, "[!", "[^"), "/", "\x00")
	isMatch, _ := path.Match(glob, strings.ReplaceAll(name, "/", "\x00"))
	return isMatch
}
