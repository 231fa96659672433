package applylock

import (
	"cmp"
	"context"
	"errors"

	"github.com/damper-ctl/damper/pkg/store"
)

// storeRegister stores a lease as a record.
type storeRegister struct {
	records store.Store
	key     string
	// lastRead is the item that Read last returned.
	lastRead store.Item
}

// NewStoreRegister returns the register of the lock of an owner in a store that has check-and-set. One goroutine at a time may use it.
func NewStoreRegister(records store.Store, owner string) Register {
	key, _ := records.EncodeKey(store.LockTable, owner)
	return &storeRegister{records: records, key: key}
}

func (r *storeRegister) String() string {
	return "Nomad variable " + store.NomadPrefix(store.LockTable) + r.key
}

func (r *storeRegister) Read(ctx context.Context) (string, error) {
	item, err := r.records.Get(ctx, store.LockTable, r.key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	r.lastRead = item
	if item.Revision != 0 {
		r.lastRead.Text = cmp.Or(item.Text, "{}")
	}
	return r.lastRead.Text, nil
}

func (r *storeRegister) CompareAndSwap(ctx context.Context, previous, next string) error {
	if previous != r.lastRead.Text {
		return ErrConflict
	}
	item := store.Item{Key: r.key, Text: next, Revision: r.lastRead.Revision}
	var err error
	if next == "" {
		err = r.records.Delete(ctx, store.LockTable, item)
	} else {
		_, err = r.records.Swap(ctx, store.LockTable, item)
	}
	if errors.Is(err, store.ErrConflict) {
		return ErrConflict
	}
	return err
}

func (r *storeRegister) Replace(ctx context.Context, previous, next string) error {
	return r.CompareAndSwap(ctx, previous, next)
}
