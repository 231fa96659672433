// Package store stores damper's records on the servers that it manages,
// so that there is no state file: in Nomad's variables under damper/, or in
// Airflow's under "damper.".
package store

import (
	"context"
	"errors"
)

// Errors that callers test with errors.Is.
var (
	ErrNotFound    = errors.New("no such record")
	ErrConflict    = errors.New("another writer changed the record after it was read")
	ErrNewerFormat = errors.New("a later version of damper wrote the record; upgrade this one")
)

// Store is a server that stores text by table and key. Use it through a Table.
type Store interface {
	// EncodeKey escapes name as a key that the server accepts. isComplete is false
	// if the key was truncated, so that name cannot be decoded from it.
	EncodeKey(table, name string) (key string, isComplete bool)
	// Get returns ErrNotFound if the key does not exist.
	Get(ctx context.Context, table, key string) (Item, error)
	List(ctx context.Context, table string) ([]Item, error)
	// Swap writes an item and returns its new revision. Swap and Delete return
	// ErrConflict if the server detects that item.Revision is stale.
	Swap(ctx context.Context, table string, item Item) (uint64, error)
	Delete(ctx context.Context, table string, item Item) error
}

// Item is the stored text of one key.
type Item struct {
	Key         string
	Text        string
	Description string // read-only; set only by the Airflow store
	Revision    uint64 // zero if the key does not exist
}
