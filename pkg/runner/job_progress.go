package runner

import (
	"context"
	"errors"
	"time"

	"github.com/damper-ctl/damper/pkg/store"
)

// getInstanceRecordPrefix returns the name and the variable path that the progress records of the job's instances begin with.
func (d *jobDefinition) getInstanceRecordPrefix() (name, path string) {
	name = d.job.ID + instanceSeparator
	// A truncated key would lack the instance's ID.
	if _, isComplete := d.recordStore.EncodeKey(store.RunTable, name+computeShortHash("")); !isComplete {
		name = computeShortHash(d.job.ID) + instanceSeparator
	}
	key, _ := d.recordStore.EncodeKey(store.RunTable, name)
	return name, store.NomadPrefix(store.RunTable) + key
}

func (b *jobBackend) formatRecordName() string {
	if b.instance == "" {
		return b.definition.job.ID
	}
	namePrefix, _ := b.definition.getInstanceRecordPrefix()
	return namePrefix + string(b.instance)
}

func (b *jobBackend) loadProgress(ctx context.Context) (*progressRecord, error) {
	record, err := b.definition.progressTable.Get(ctx, b.formatRecordName())
	if err != nil {
		return nil, err
	}
	b.storedProgress = record
	if !record.Exists() {
		return nil, nil
	}
	return &b.storedProgress.Value, b.storedProgress.Err
}

func (b *jobBackend) swapProgress(ctx context.Context, next *progressRecord) (err error) {
	if next == nil {
		err = b.definition.progressTable.Delete(ctx, b.storedProgress)
	} else {
		b.storedProgress, err = b.definition.progressTable.Swap(ctx, b.storedProgress, *next)
	}
	if errors.Is(err, store.ErrConflict) {
		return errClaimLost
	}
	return err
}

// listAbandonedInstances measures ages by Nomad's clock, from the newest record: this instance has just saved its own.
func (b *jobBackend) listAbandonedInstances(ctx context.Context) (instances []backend, err error) {
	_, pathPrefix := b.definition.getInstanceRecordPrefix()
	variables, err := b.definition.client.ListVariables(ctx, b.definition.namespace, pathPrefix)
	var newestModifyTime int64
	for _, variable := range variables {
		newestModifyTime = max(newestModifyTime, variable.ModifyTime)
	}
	for _, variable := range variables {
		instance, isInstance := parseInstanceID(variable.Path, pathPrefix)
		if isInstance && time.Duration(newestModifyTime-variable.ModifyTime) > abandonedAfter {
			instances = append(instances, &jobBackend{definition: b.definition, instance: instance})
		}
	}
	return instances, err
}
