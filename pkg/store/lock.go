package store

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
)

const (
	lockFormat = 1
	// Nomad releases a lock that is not renewed after twice lockTTL plus lockDelay.
	lockTTL   = 10 * time.Second // the minimum that Nomad accepts
	lockDelay = time.Second
)

// Lock is a record in Nomad that one process holds at a time. Its methods take
// an ID that the caller generates, and return ErrConflict if that ID does not hold the lock.
type Lock struct {
	store      *Nomad
	name, path string
	lockHolder lockHolder
}

type lockHolder struct {
	Replica string `json:"replica"`
}

// Lock returns the lock called name. While the lock is held, other processes read replica as its holder.
func (n *Nomad) Lock(name, replica string) *Lock {
	key, _ := n.EncodeKey(LeaderTable, name)
	return &Lock{n, name, formatNomadPath(LeaderTable, key), lockHolder{replica}}
}

// String returns a unique identifier of the lock.
func (l *Lock) String() string {
	return l.store.client.Address() + " " + l.store.namespace + " " + l.path
}

// Acquire acquires the lock for id.
func (l *Lock) Acquire(ctx context.Context, id string) error {
	text, _ := encodeRecord(header{Format: lockFormat}, l.lockHolder) // strings always encode
	return l.sendOperation(ctx, nomad.AcquireLock, id, api.VariableItems{nomadItemName: text})
}

// Renew extends the lock of id by lockTTL.
func (l *Lock) Renew(ctx context.Context, id string) error {
	return l.sendOperation(ctx, nomad.RenewLock, id, nil)
}

// Release releases the lock of id immediately.
func (l *Lock) Release(ctx context.Context, id string) error {
	return l.sendOperation(ctx, nomad.ReleaseLock, id, nil)
}

// GetHolder returns the replica that last acquired the lock, or "" if the record cannot be read.
func (l *Lock) GetHolder(ctx context.Context) string {
	record, _ := NewTable[lockHolder](l.store, LeaderTable, lockFormat).Get(ctx, l.name)
	return record.Value.Replica
}

func (l *Lock) sendOperation(ctx context.Context, operation nomad.LockOperation, id string, items api.VariableItems) error {
	return wrapNomadConflict(l.path, l.store.client.UpdateLock(ctx, operation, &api.Variable{
		Namespace: l.store.namespace, Path: l.path, Items: items,
		Lock: &api.VariableLock{ID: id, TTL: lockTTL.String(), LockDelay: lockDelay.String()},
	}))
}
