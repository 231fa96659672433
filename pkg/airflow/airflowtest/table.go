package airflowtest

import (
	"cmp"
	"maps"
	"slices"
)

type keyed interface{ key() string }

// table is a database table whose rows have a unique key and an auto-increment id.
type table[T keyed] struct {
	rows   map[string]T
	ids    map[string]int
	lastID int
}

func (t *table[T]) put(rows ...T) {
	if t.rows == nil {
		t.rows = map[string]T{}
		t.ids = map[string]int{}
	}
	for _, row := range rows {
		if _, exists := t.rows[row.key()]; !exists {
			t.lastID++
			t.ids[row.key()] = t.lastID
		}
		t.rows[row.key()] = row
	}
}

func (t *table[T]) get(key string) (T, bool) {
	row, ok := t.rows[key]
	return row, ok
}

func (t *table[T]) remove(keys ...string) {
	for _, key := range keys {
		delete(t.rows, key)
		delete(t.ids, key)
	}
}

// listRows returns the rows sorted by id.
func (t *table[T]) listRows() []T {
	keys := slices.SortedFunc(maps.Keys(t.ids), func(a, b string) int { return cmp.Compare(t.ids[a], t.ids[b]) })
	rows := make([]T, len(keys))
	for i, key := range keys {
		rows[i] = t.rows[key]
	}
	return rows
}
