package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// RecordPosition is the generation of a configuration in one apply record, for later passes over that configuration.
type RecordPosition struct {
	// Generation is that of the process's configuration. A claim with a higher one is newer.
	Generation uint64 `json:"generation"`
	// Serial is the record's serial when it was last read.
	Serial uint64 `json:"serial"`
}

// OrderUpdate is what an apply adds to the record of one server before it writes any object there.
type OrderUpdate struct {
	Claim   *Claim               `json:"claim,omitempty"`
	Service *ServiceRegistration `json:"service,omitempty"`
}

// newerClaim is a claim of another configuration that this one must not revert.
type newerClaim struct {
	Claim
	selector resource.Selector
}

// planOrder positions the configuration in the record of each server. It uses generations and
// commits, and never the clock of this machine. Configurations without an owner are not ordered.
func (p *planner) planOrder() {
	for _, server := range slices.Sorted(maps.Keys(p.observed.Records)) {
		record := p.observed.Records[server]
		position := RecordPosition{Serial: record.Serial}
		if previous := p.options.Previous; previous != nil && previous.Positions[server].Serial > record.Serial {
			p.plan.WasRecordRestored = true
		}
		if p.owner != "" {
			position.Generation = p.determineGeneration(server, &record)
			p.newerClaims[server] = p.listNewerClaims(record, position.Generation)
		} else if p.options.IsService && len(record.Services) == 0 {
			p.plan.OrderUpdates[server] = OrderUpdate{Service: &ServiceRegistration{}} // `damper release` checks whether there is a service
		}
		p.plan.Positions[server] = position
	}
}

// determineGeneration adds to the plan the claim and the registration that the configuration needs.
func (p *planner) determineGeneration(server resource.Server, record *ApplyRecord) uint64 {
	if known, found := p.findKnownPosition(server); found {
		return known.Generation
	}
	config := newConfigID(p.state)
	only := formatSelector(p.options.Only)
	overlapping := slices.DeleteFunc(slices.Clone(record.Claims), func(c Claim) bool { return !c.overlaps(p.options.Only) })
	if index := slices.IndexFunc(overlapping, p.hasNewerCommit); index >= 0 && !p.options.AllowOlder {
		p.reportOlderCommit(overlapping[index])
		return 0
	}
	registration, isRegistered := record.Services[strings.Join(only, " ")]
	if p.options.IsService && isRegistered && registration.Config == config {
		return registration.Generation
	}
	if p.options.IsService && !isRegistered && record.LegacyService != nil && record.LegacyService.Digest == truncateDigest(p.state.LegacyDigest) {
		if p.migrateLegacyService(server, record) {
			return 0
		}
	}

	claim := Claim{Generation: record.Generation + 1, Only: only, Config: config, Commit: config.Commit, CommittedAt: p.state.Revision.CommittedAt}
	var update OrderUpdate
	var newest Claim
	if len(overlapping) > 0 {
		newest = overlapping[len(overlapping)-1]
	}
	if config.Commit == "" {
		claim.Commit, claim.CommittedAt = newest.Commit, newest.CommittedAt
	}
	if newest.Config == config && (len(newest.Only) == 0 || slices.Equal(newest.Only, only)) {
		claim.Generation = newest.Generation
	} else {
		claim.Declarations = p.digestDeclarations(server, func(object *ObjectState) bool { return p.options.Only.Matches(object.ID) })
		update.Claim = &claim
	}
	if p.options.IsService {
		update.Service = &ServiceRegistration{Config: config, Generation: claim.Generation}
	}
	if update != (OrderUpdate{}) {
		p.plan.OrderUpdates[server] = update
	}
	return claim.Generation
}

// findKnownPosition returns the position from an earlier pass, unless the record has since been restored from a backup, or deleted.
func (p *planner) findKnownPosition(server resource.Server) (RecordPosition, bool) {
	if p.options.Previous == nil {
		return RecordPosition{}, false
	}
	known, found := p.options.Previous.Positions[server]
	return known, found && known.Serial <= p.observed.Records[server].Serial
}

// hasNewerCommit orders by git ancestry where the clone shows it, and otherwise by committer time.
func (p *planner) hasNewerCommit(claim Claim) bool {
	if claim.Commit == "" || newConfigID(p.state).Commit == "" {
		return false
	}
	order := p.observed.CommitOrders[claim.Commit]
	return order == desired.CommitOlder || order == desired.CommitOrderUnknown && p.state.Revision.CommittedAt.Before(claim.CommittedAt)
}

func (p *planner) reportOlderCommit(claim Claim) {
	basis := "an ancestor of"
	if p.observed.CommitOrders[claim.Commit] == desired.CommitOrderUnknown {
		basis = "by committer time older than"
	}
	message := fmt.Sprintf("commit %.12s is %s %.12s, which has already been applied", p.state.Revision.Commit, basis, claim.Commit)
	if p.options.IsService {
		p.plan.Warnings = append(p.plan.Warnings, message+"; only objects that both declare alike are repaired")
	} else {
		p.plan.Refusal = message + "; nothing is written without --allow-older"
	}
}

func (p *planner) digestDeclarations(server resource.Server, include func(*ObjectState) bool) []byte {
	var digests []string
	for object := range allObjects(p.observed.Snapshots) {
		if object.Desired != nil && p.observed.RecordServers[object.ID.Kind] == server && include(object) {
			digests = append(digests, digestDeclaration(object.ID, object.Desired))
		}
	}
	if p.options.Baseline != nil {
		for _, change := range p.options.Baseline.Changes {
			if p.objectsByID()[change.ID] == nil && !p.observed.Scope.Contains(change.ID) && p.observed.RecordServers[change.ID.Kind] == server {
				digests = append(digests, change.DeclarationDigest)
			}
		}
	}
	return joinDigests(digests)
}

// listNewerClaims returns the claims above generation, newest first. A refused plan shows its changes instead.
func (p *planner) listNewerClaims(record ApplyRecord, generation uint64) []newerClaim {
	var claims []newerClaim
	for _, claim := range slices.Backward(record.Claims) {
		if claim.Generation > generation && p.plan.Refusal == "" {
			claims = append(claims, newerClaim{Claim: claim, selector: claim.parseSelector()})
		}
	}
	return claims
}

// findNewerClaim returns the claim of the newer configuration that decides about an object, if there is one.
func (p *planner) findNewerClaim(id resource.ID) (Claim, bool) {
	for _, claim := range p.newerClaims[p.observed.RecordServers[id.Kind]] {
		if claim.selector.Matches(id) {
			return claim.Claim, claim.Config.Digest != newConfigID(p.state).Digest
		}
	}
	return Claim{}, false
}

func (c Claim) formatSupersededReason() string {
	newer := fmt.Sprintf("generation %d", c.Generation)
	if c.Config.Commit != "" {
		newer = fmt.Sprintf("commit %.12s", c.Config.Commit)
	}
	return fmt.Sprintf("another damper has applied a newer configuration (%s); not written until this configuration changes", newer)
}

// findSupersedingClaim returns the claim of a newer configuration that declares an object differently, or not at all.
func (p *planner) findSupersedingClaim(object *ObjectState) (Claim, bool) {
	claim, found := p.findNewerClaim(object.ID)
	return claim, found && !claim.declares(digestDeclaration(object.ID, object.Desired))
}

// cancelSupersededRecordWrite applies whichever guard decided the state. What a Reader concludes from an
// older declaration is wrong for the newer one: a job that Nomad reverted to it would count as recovered.
func (p *planner) cancelSupersededRecordWrite(c *candidate) {
	if c.RecordOutdated {
		_, isSuperseded := p.findSupersedingClaim(c.object)
		c.RecordOutdated = !isSuperseded
	}
}

// guardSuperseded blocks an object that has a superseding claim.
func guardSuperseded(p *planner, c *candidate) {
	if claim, found := p.findSupersedingClaim(c.object); found {
		c.cancelWrite(StateSuperseded, claim.formatSupersededReason())
	}
}

// guardSupersededDelete leaves pruning to the newest configuration, which may declare the object.
func guardSupersededDelete(p *planner, c *candidate) {
	if claim, found := p.findNewerClaim(c.ID); found {
		c.skipDelete(StateSuperseded, claim.formatSupersededReason())
	}
}
