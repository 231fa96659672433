package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/resource"
)

// secretPattern is an entry of a rule's `secrets`.
type secretPattern struct {
	prefix       reference.Prefix
	locationGlob string
	keyGlob      string
	path         pathPattern // locationGlob, for ${file:} and ${sops:}
}

func parseSecretPattern(text string) (pattern secretPattern, isValid bool) {
	scheme, name, _ := strings.Cut(text, ":")
	pattern = secretPattern{prefix: reference.Prefix(scheme + ":"), locationGlob: name}
	if (reference.Reference{Prefix: pattern.prefix}).ReadsStore() {
		pattern.locationGlob, pattern.keyGlob, _ = strings.Cut(name, "#")
	}
	pattern.keyGlob = cmp.Or(pattern.keyGlob, "*")
	isSecretPrefix := slices.Contains([]reference.Prefix{reference.Env, reference.File, reference.Vault, reference.SOPS}, pattern.prefix)
	return pattern, isSecretPrefix && pattern.locationGlob != "" && !resource.IsMalformedGlob(name)
}

func (p secretPattern) matchesReference(files fileset.FileSystem, secret reference.Reference) bool {
	location, key := secret.Location()
	switch {
	case secret.Prefix != p.prefix || !resource.MatchGlob(p.keyGlob, key):
		return false
	case secret.Prefix == reference.File || secret.Prefix == reference.SOPS:
		return p.path.matchesPath(resolveRealPath(files, location))
	}
	return resource.MatchGlob(p.locationGlob, location)
}
