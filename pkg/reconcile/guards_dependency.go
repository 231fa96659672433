package reconcile

import (
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// Restriction is why the live object cannot simply be updated to its declared values.
type Restriction struct {
	Reason string
	// Replacement describes how the object is replaced if --force selects it. If it is empty, no flag lifts the restriction.
	Replacement string
	// DataLoss lists what a replacement loses.
	DataLoss []string
}

// guardRestriction fails an update that the server cannot perform, or that must not be performed.
func guardRestriction(p *planner, c *candidate) {
	restriction := c.object.Restriction
	switch {
	case restriction == nil || !c.sendsValues():
	case restriction.Replacement == "":
		c.cancelWrite(StateFailed, restriction.Reason)
	case !p.isForced(c.ID):
		c.cancelWrite(StateFailed, fmt.Sprintf("%s; --force %s %s", restriction.Reason, formatIDArgument(c.ID), restriction.Replacement))
	default:
		c.Replace = true
		c.Notes = append(c.Notes, "--force "+restriction.Replacement)
		c.setDataLoss(slices.Concat(c.DataLoss, restriction.DataLoss))
	}
}

// guardMissingDependency postpones a write that refers to an object which does not exist, and which this pass does not create.
func guardMissingDependency(p *planner, candidates []*candidate) {
	for _, c := range candidates {
		for _, id := range c.object.MissingDependencies {
			index := slices.IndexFunc(p.writes, func(other *candidate) bool { return other.ID == id })
			if c.sendsValues() && (index < 0 || p.writes[index].Action != ActionCreate) {
				c.waitForPrerequisite(id)
				c.Requeue = index < 0 && p.options.Only.Matches(id) || index >= 0 && p.writes[index].Requeue
			}
		}
	}
}

// guardDependents postpones the delete of an object that others refer to, unless this pass first deletes or updates those.
func guardDependents(p *planner, deletes []*candidate) {
	if !slices.ContainsFunc(deletes, func(c *candidate) bool { return len(c.object.Dependents) > 0 }) {
		return
	}
	isWritten := map[resource.ID]bool{}
	for _, c := range slices.Concat(p.writes, deletes) {
		isWritten[c.ID] = p.isSelected(c.ID) && (c.Action == ActionDelete || c.sendsValues())
	}
	for _, c := range deletes {
		remaining := slices.DeleteFunc(slices.Clone(c.object.Dependents), func(id resource.ID) bool { return isWritten[id] })
		if len(remaining) > 0 {
			c.waitUntilUnused(describeDependents(remaining))
		}
	}
}

func describeDependents(ids []resource.ID) string { return "used by " + summarizeIDs(ids) }

// summarizeIDs returns the first of ids, and the number of the others.
func summarizeIDs(ids []resource.ID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	return textutil.JoinFirst(texts, 1)
}
