package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Table stores records of one type, by name. T is a struct; it is stored as a
// JSON object, with the additional keys "format" and "full_name".
type Table[T any] struct {
	store    Store
	name     string
	format   int
	encoding recordEncoding
}

// NewTable returns the table of that name, a short lower-case word such as
// "hold". Format is the version of T's layout, from 1.
func NewTable[T any](store Store, name string, format int) Table[T] {
	return Table[T]{store: store, name: name, format: format, encoding: encodingPlain}
}

// NewOpaqueTable returns a table whose records are compressed, and encoded so that no masking in Airflow can corrupt them.
func NewOpaqueTable[T any](store Store, name string, format int) Table[T] {
	return Table[T]{store: store, name: name, format: format, encoding: encodingOpaque}
}

// NewEditableTable returns a table whose records operators can read and edit, and that survive masking as opaque ones do.
func NewEditableTable[T any](store Store, name string, format int) Table[T] {
	return Table[T]{store: store, name: name, format: format, encoding: encodingEditable}
}

// recordEncoding is how a table writes its records. Every table reads all encodings.
type recordEncoding int

const (
	encodingPlain recordEncoding = iota
	encodingOpaque
	encodingEditable
)

// Record is a value as it was read or last written.
type Record[T any] struct {
	Name  string
	Value T
	// Err is why Value could not be decoded from Text: ErrNewerFormat, or a syntax error after a manual edit.
	Err  error
	Text string
	// Description is the text that an operator gave the Airflow variable, which Airflow never masks.
	Description string

	key      string
	revision uint64
}

// Exists reports whether the record is stored on the server.
func (r Record[T]) Exists() bool { return r.revision != 0 }

type header struct {
	Format   int     `json:"format"` // a manually created record may omit it
	FullName *string `json:"full_name,omitempty"`
}

// Get reads a record. One that is missing or cannot be decoded is no error
// here: see Exists and Err.
func (t Table[T]) Get(ctx context.Context, name string) (Record[T], error) {
	return t.Reload(ctx, Record[T]{Name: name})
}

// Reload is Get for a record that was read before. An operator may have typed its key with other escapes than Get would use.
func (t Table[T]) Reload(ctx context.Context, previous Record[T]) (Record[T], error) {
	name := previous.Name
	key, _ := t.store.EncodeKey(t.name, name)
	item, err := t.store.Get(ctx, t.name, cmp.Or(previous.key, key))
	if errors.Is(err, ErrNotFound) {
		return Record[T]{Name: name}, nil
	}
	if err != nil {
		return Record[T]{}, err
	}
	record := t.decodeRecord(item)
	record.Name = name
	return record, nil
}

// List reads the records whose names begin with prefix, sorted by name. One
// that cannot be decoded is listed with its Err, and does not fail the listing.
func (t Table[T]) List(ctx context.Context, prefix string) ([]Record[T], error) {
	items, err := t.store.List(ctx, t.name)
	if err != nil {
		return nil, err
	}
	var records []Record[T]
	for _, item := range items {
		if record := t.decodeRecord(item); strings.HasPrefix(record.Name, prefix) {
			records = append(records, record)
		}
	}
	slices.SortFunc(records, func(a, b Record[T]) int { return cmp.Compare(a.Name, b.Name) })
	return records, nil
}

// Swap replaces previous with value; to create, pass a Record with only a Name. On
// Nomad it returns ErrConflict if the record has changed since previous was read,
// unless it now has the same value. Airflow has no check-and-set.
func (t Table[T]) Swap(ctx context.Context, previous Record[T], value T) (Record[T], error) {
	if errors.Is(previous.Err, ErrNewerFormat) {
		return previous, previous.Err
	}
	key, isComplete := t.store.EncodeKey(t.name, previous.Name)
	key = cmp.Or(previous.key, key)
	recordHeader := header{Format: t.format}
	if !isComplete {
		recordHeader.FullName = &previous.Name
	}
	text, err := encodeRecord(recordHeader, value)
	if err != nil {
		return previous, fmt.Errorf("encode %s record %q: %w", t.name, previous.Name, err)
	}
	switch t.encoding {
	case encodingOpaque:
		text = encodeOpaque(t.format, text)
	case encodingEditable:
		text = appendPayload(text, text)
	}
	revision, err := t.store.Swap(ctx, t.name, Item{Key: key, Text: text, Revision: previous.revision})
	if err != nil {
		return previous, err
	}
	return Record[T]{Name: previous.Name, Value: value, Text: text, key: key, revision: revision}, nil
}

// Put overwrites a record, unless the stored one has a later format.
func (t Table[T]) Put(ctx context.Context, name string, value T) error {
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		previous, err := t.Get(ctx, name)
		if err == nil {
			_, err = t.Swap(ctx, previous, value)
		}
		if !errors.Is(err, ErrConflict) || attempt == maxAttempts {
			return err
		}
	}
}

// Delete removes a record that Get, List or Swap returned, under the same
// conditions as Swap. One that does not exist is no error.
func (t Table[T]) Delete(ctx context.Context, previous Record[T]) error {
	if errors.Is(previous.Err, ErrNewerFormat) {
		return previous.Err
	}
	if !previous.Exists() {
		return nil
	}
	return t.store.Delete(ctx, t.name, Item{Key: previous.key, Revision: previous.revision})
}

func (t Table[T]) decodeRecord(item Item) Record[T] {
	record := Record[T]{Text: item.Text, Description: item.Description, key: item.Key, revision: item.Revision}
	var recordHeader header
	text, err := decodeOpaque(item.Text)
	if err == nil {
		err = json.Unmarshal([]byte(text), &recordHeader)
	}
	record.Name = decodeKey(item.Key)
	if recordHeader.FullName != nil {
		record.Name = *recordHeader.FullName
	}
	switch {
	case recordHeader.Format > t.format:
		err = fmt.Errorf("format %d: %w", recordHeader.Format, ErrNewerFormat)
	case err == nil:
		err = json.Unmarshal([]byte(text), &record.Value)
	}
	if err != nil {
		record.Err = fmt.Errorf("read %s record %q: %w", t.name, record.Name, err)
	}
	return record
}

// encodeRecord merges two JSON objects into one, which keeps a record flat enough to
// read and edit in a server's UI.
func encodeRecord[T any](recordHeader header, value T) (string, error) {
	headerJSON, _ := json.Marshal(recordHeader) // a number and a string always marshal
	valueJSON, err := json.Marshal(value)
	if err != nil || string(valueJSON) == "{}" {
		return string(headerJSON), err
	}
	return string(headerJSON[:len(headerJSON)-1]) + "," + string(valueJSON[1:]), nil
}
