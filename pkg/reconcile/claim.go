package reconcile

import (
	"encoding/hex"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

const (
	maxClaimCount          = 32
	maxServiceCount        = 32
	declarationDigestBytes = 4
)

// Claim records that a configuration is the newest one applied to the objects that Only selects.
type Claim struct {
	Generation uint64   `json:"generation"`
	Only       []string `json:"only,omitempty"`
	Config     ConfigID `json:"config"`
	// Commit and CommittedAt describe the newest clean commit applied. A dirty tree, or a
	// configuration outside git, inherits them, so that it does not admit an older commit afterwards.
	Commit      string    `json:"commit,omitempty"`
	CommittedAt time.Time `json:"committed_at,omitzero"`
	// Declarations is the sorted, concatenated digests of the declared objects. From
	// them, a process with an older configuration determines which objects it may still repair.
	Declarations []byte `json:"declarations,omitempty"`
}

// ConfigID identifies a loaded configuration.
type ConfigID struct {
	Digest string `json:"digest"`
	// Commit is empty for a dirty tree, and outside git.
	Commit string `json:"commit,omitempty"`
}

// ServiceRegistration is the generation at which a service first had its configuration, so that a restart does not make it new.
type ServiceRegistration struct {
	Config     ConfigID `json:"config"`
	Generation uint64   `json:"generation"`
}

func truncateDigest(digest string) string { return digest[:min(len(digest), 12)] }

func newConfigID(state *desired.State) ConfigID {
	id := ConfigID{Digest: truncateDigest(state.Digest)}
	if !state.Revision.Dirty {
		id.Commit = state.Revision.Commit
	}
	return id
}

func formatSelector(selector resource.Selector) []string {
	var globs []string
	for _, id := range selector {
		globs = append(globs, id.String())
	}
	slices.Sort(globs)
	return slices.Compact(globs)
}

func (c Claim) parseSelector() resource.Selector {
	selector, _ := resource.ParseSelector(c.Only) // the globs were parsed before they were stored
	return selector
}

// overlaps reports whether the claim and selector evidently have an object in common.
func (c Claim) overlaps(selector resource.Selector) bool {
	claimed := c.parseSelector()
	return len(claimed) == 0 || len(selector) == 0 ||
		slices.ContainsFunc(claimed, selector.Matches) || slices.ContainsFunc(selector, claimed.Matches)
}

func (c Claim) declares(digest string) bool {
	_, found := sort.Find(len(c.Declarations)/declarationDigestBytes, func(i int) int {
		return strings.Compare(digest, string(c.Declarations[i*declarationDigestBytes:][:declarationDigestBytes]))
	})
	return found
}

func digestDeclaration(id resource.ID, declaration *Declaration) string {
	digest, _ := hex.DecodeString(hashDeclaration(2*declarationDigestBytes, id, declaration)) // the hash consists of hex digits
	return string(digest)
}

// hashDeclaration covers everything that decides how an object is written, except the values of its secrets.
func hashDeclaration(digitCount int, id resource.ID, declaration *Declaration) string {
	return computeDigest(digitCount, id.String(), declaration.SpecFingerprint(), declaration.descriptionFingerprint()+declaration.computeTeamFingerprint(),
		strconv.FormatBool(declaration.Keep), string(declaration.Protection), declaration.RenamedFrom, declaration.File)
}

func joinDigests(digests []string) []byte {
	slices.Sort(digests)
	return []byte(strings.Join(digests, ""))
}

// addClaim stores claim as the newest, and drops those that it replaces.
func (r *ApplyRecord) addClaim(claim Claim) {
	r.Claims = slices.DeleteFunc(r.Claims, func(earlier Claim) bool { return len(claim.Only) == 0 || slices.Equal(earlier.Only, claim.Only) })
	if len(r.Claims) >= maxClaimCount {
		oldest := slices.IndexFunc(r.Claims, func(earlier Claim) bool { return len(earlier.Only) > 0 }) // the claim on all objects stays
		r.Claims = slices.Delete(r.Claims, oldest, oldest+1)
	}
	r.Claims = append(r.Claims, claim)
	r.Generation = max(r.Generation, claim.Generation)
}
