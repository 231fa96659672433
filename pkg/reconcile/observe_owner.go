package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// flagForeignVariables sets the ConflictReason of each variable without a marker that another owner's apply record
// lists as kept. A task that sets a variable erases its marker, so the variable would otherwise be adopted.
func (e *Engine) flagForeignVariables(ctx context.Context, state *desired.State, observed Observation) {
	unmarked := listUnmarkedVariables(state, observed)
	server, hasRecord := observed.RecordServers[resource.KindVariable]
	if len(unmarked) == 0 || !hasRecord {
		return
	}
	records, err := listRecordStores(e.Handlers)[server].ListAll(ctx)
	for _, object := range unmarked {
		object.Err = cmp.Or(object.Err, err)
		var owners []string
		for key, record := range records {
			entry, _ := record.Find(object.ID)
			if _, marker := SplitMarker(object.ID, entry.Marker); marker != nil && key.Owner != "" && key.Owner != state.Owner {
				owners = append(owners, marker.Owner)
			}
		}
		if len(owners) > 0 {
			object.ConflictReason = fmt.Sprintf("owned by %s, according to that owner's apply record", slices.Min(owners))
		}
	}
}

// listUnmarkedVariables returns the existing variables without a marker that state declares or names in `renamed_from`.
func listUnmarkedVariables(state *desired.State, observed Observation) []*ObjectState {
	renameSources := map[string]bool{}
	for _, declared := range state.Variables {
		renameSources[declared.RenamedFrom] = true
	}
	var unmarked []*ObjectState
	for object := range allObjects(observed.Snapshots) {
		if object.ID.Kind == resource.KindVariable && object.Exists && object.Marker == nil && (object.Desired != nil || renameSources[object.ID.Name]) {
			unmarked = append(unmarked, object)
		}
	}
	return unmarked
}
