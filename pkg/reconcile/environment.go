package reconcile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// findEnvironmentConflict returns a message if another environment of the same configuration manages a declared
// object on this server. That usually means that --env and the server address do not belong together.
func (p *planner) findEnvironmentConflict() string {
	if p.state.Env == "" || p.options.TakeOver {
		return ""
	}
	if previous := p.options.Previous; previous != nil && !p.observed.Scope[AllObjects] {
		return previous.EnvironmentConflict
	}
	var first resource.ID
	var environment string
	for object := range allObjects(p.observed.Snapshots) {
		if other := p.findConflictingEnvironment(object); other != "" && (environment == "" || object.ID.Compare(first) < 0) {
			first, environment = object.ID, other
		}
	}
	if environment == "" {
		return ""
	}
	return fmt.Sprintf("nothing is written for --env %s: environment %s manages %s on this server; check the server address, or pass --take-over",
		p.state.Env, environment, first)
}

// mayConflictWithEnvironment is false if only this environment has applied to the observed servers.
// An owner that has no record yet may have markers from a release that stored none.
func mayConflictWithEnvironment(state *desired.State, observed Observation) bool {
	if len(state.EnvironmentNames) < 2 {
		return false
	}
	for server, record := range observed.Records {
		if len(observed.OtherEnvironments[server]) > 0 || state.Owner != "" && record.Serial == 0 {
			return true
		}
	}
	return false
}

func (p *planner) findConflictingEnvironment(object *ObjectState) string {
	if object.Desired == nil {
		return ""
	}
	if applied := object.Marker; applied != nil && applied.Owner != "" {
		other, hasSameOwner := strings.CutPrefix(applied.Owner, p.state.Owner+"/")
		if hasSameOwner && other != p.state.Env && slices.Contains(p.state.EnvironmentNames, other) {
			return other
		}
		return ""
	}
	// Environments may share an object that has no owner, as long as they agree on it.
	_, hasEntry := p.observed.findLastApplied(object.ID)
	if hasEntry || !object.Exists || !slices.ContainsFunc(object.Fields, func(f Field) bool { return f.Hidden || f.differs() }) {
		return ""
	}
	return p.findRecordingEnvironment(object.ID)
}

// findRecordingEnvironment returns the other environment whose apply record has an entry for id, or "".
func (p *planner) findRecordingEnvironment(id resource.ID) string {
	for _, environment := range p.state.EnvironmentNames {
		if _, found := p.observed.OtherEnvironments[p.observed.RecordServers[id.Kind]][environment].Find(id); found {
			return environment
		}
	}
	return ""
}

// guardEnvironmentConflict blocks every write of a run that conflicts with another environment.
func guardEnvironmentConflict(p *planner, c *candidate) {
	if p.plan.EnvironmentConflict != "" && c.Action != ActionNone {
		c.cancelWrite(StateConflict, "not written: another environment manages objects on this server")
	}
}
