package store

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Memory is a Store for tests. Its zero value is ready to use.
type Memory struct {
	mu       sync.Mutex
	tables   map[string]map[string]Item
	revision uint64
}

// EncodeKey implements Store.
func (m *Memory) EncodeKey(_, name string) (string, bool) {
	return encodeKey(name, nomadMaxPathLength, func(rune) bool { return true })
}

// Get implements Store.
func (m *Memory) Get(_ context.Context, table, key string) (Item, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	item, ok := m.tables[table][key]
	if !ok {
		return Item{}, ErrNotFound
	}
	return item, nil
}

// List implements Store.
func (m *Memory) List(_ context.Context, table string) ([]Item, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.tables[table])), nil
}

// Swap implements Store.
func (m *Memory) Swap(_ context.Context, table string, item Item) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if previousItem := m.tables[table][item.Key]; previousItem.Revision != item.Revision {
		if previousItem.Text == item.Text {
			return previousItem.Revision, nil
		}
		return 0, ErrConflict
	}
	if m.tables == nil {
		m.tables = map[string]map[string]Item{}
	}
	if m.tables[table] == nil {
		m.tables[table] = map[string]Item{}
	}
	m.revision++
	item.Revision = m.revision
	m.tables[table][item.Key] = item
	return item.Revision, nil
}

// Delete implements Store.
func (m *Memory) Delete(_ context.Context, table string, item Item) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if previousItem, ok := m.tables[table][item.Key]; ok && previousItem.Revision != item.Revision {
		return ErrConflict
	}
	delete(m.tables[table], item.Key)
	return nil
}
