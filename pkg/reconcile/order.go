package reconcile

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// batchKey identifies the changes that one Write call receives.
type batchKey struct {
	kind      resource.Kind
	isUnpause bool
	isDelete  bool
}

func newBatchKey(c *Change) batchKey {
	isDelete := c.Action == ActionDelete
	return batchKey{kind: c.ID.Kind, isUnpause: c.Unpause && !isDelete, isDelete: isDelete}
}

// listWriteStages returns the order of writes: first what stops work, and last what
// starts work or deletes. The batches of one stage run concurrently.
func listWriteStages() [][]batchKey {
	stages := [][]batchKey{{{kind: resource.KindDAG}}}
	for _, kind := range resource.Kinds {
		stages = append(stages, []batchKey{{kind: kind, isUnpause: kind == resource.KindDAG}})
	}
	var prerequisiteDeletes []batchKey
	for _, kind := range slices.Backward(resource.Kinds) {
		key := batchKey{kind: kind, isDelete: true}
		if kind.Info().IsPrerequisite {
			prerequisiteDeletes = append(prerequisiteDeletes, key)
		} else {
			stages = append(stages, []batchKey{key})
		}
	}
	return append(stages, prerequisiteDeletes)
}
