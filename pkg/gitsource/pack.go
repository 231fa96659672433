package gitsource

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// Limits on the files of one commit, and on the uncompressed objects of one fetch.
const (
	maxRepositoryBytes = 128 << 20
	maxObjectCount     = 200_000
	// maxResponseBytes allows for the framing of a pack that is within the other limits.
	maxResponseBytes = 2 * maxRepositoryBytes
)

var errTooLarge = fmt.Errorf("the commit exceeds the limit of %d MiB or %d files and directories; use a smaller repository, or pass a checkout to -f without --git",
	maxRepositoryBytes>>20, maxObjectCount)

// sizeBudget enforces the limits before the memory is allocated.
type sizeBudget struct {
	byteCount   uint64
	objectCount int
}

func (b *sizeBudget) reserveObject(size uint64) error {
	b.objectCount++
	if size > maxRepositoryBytes-b.byteCount || b.objectCount > maxObjectCount {
		return errTooLarge
	}
	b.byteCount += size
	return nil
}

// memoryObject is an immutable plumbing.EncodedObject. Unlike plumbing.MemoryObject, it shares its content without a copy.
type memoryObject struct {
	hash       plumbing.Hash
	objectType plumbing.ObjectType
	content    []byte
}

func (o *memoryObject) Hash() plumbing.Hash             { return o.hash }
func (o *memoryObject) Type() plumbing.ObjectType       { return o.objectType }
func (o *memoryObject) Size() int64                     { return int64(len(o.content)) }
func (o *memoryObject) SetType(plumbing.ObjectType)     {}
func (o *memoryObject) SetSize(int64)                   {}
func (o *memoryObject) Writer() (io.WriteCloser, error) { return nil, errors.ErrUnsupported }

func (o *memoryObject) Reader() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(o.content)), nil
}

// memoryObjects is keyed by the hash of each object's content, so a corrupt object is treated as missing.
type memoryObjects map[plumbing.Hash]*memoryObject

func (m memoryObjects) readObject(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	if object := m[hash]; object != nil {
		return object, nil
	}
	return nil, plumbing.ErrObjectNotFound
}

// packEntry is an object of a pack, which may be a delta.
type packEntry struct {
	header  *packfile.ObjectHeader
	content []byte
}

// addPack does not use go-git's parser, which has no limit on memory.
func (m memoryObjects) addPack(pack io.Reader) error {
	scanner := packfile.NewScanner(pack)
	_, entryCount, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("read pack: %w", err)
	}
	unpacker := unpacker{objects: m, objectsByOffset: map[int64]*memoryObject{}, deltasByBase: map[deltaBase][]packEntry{}}
	for range entryCount {
		entry, err := unpacker.readEntry(scanner)
		if err == nil {
			err = unpacker.addEntry(entry)
		}
		if err != nil {
			return fmt.Errorf("read pack: %w", err)
		}
	}
	return nil
}

// deltaBase identifies the base of a delta by one of its fields.
type deltaBase struct {
	hash   plumbing.Hash
	offset int64
}

type unpacker struct {
	objects         memoryObjects
	objectsByOffset map[int64]*memoryObject
	deltasByBase    map[deltaBase][]packEntry // the deltas that precede their base
	budget          sizeBudget
}

func (u *unpacker) readEntry(scanner *packfile.Scanner) (packEntry, error) {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return packEntry{}, err
	}
	if err := u.budget.reserveObject(uint64(header.Length)); err != nil {
		return packEntry{}, err
	}
	content := bytes.NewBuffer(make([]byte, 0, header.Length))
	_, _, err = scanner.NextObject(struct{ io.Writer }{content}) // hides ReadFrom, which would grow the buffer
	return packEntry{header: header, content: content.Bytes()}, err
}

func (u *unpacker) addEntry(entry packEntry) error {
	object := &memoryObject{objectType: entry.header.Type, content: entry.content}
	if entry.header.Type.IsDelta() {
		base := cmp.Or(u.objectsByOffset[entry.header.OffsetReference], u.objects[entry.header.Reference])
		if base == nil {
			key := deltaBase{hash: entry.header.Reference, offset: entry.header.OffsetReference}
			u.deltasByBase[key] = append(u.deltasByBase[key], entry)
			return nil
		}
		content, err := u.applyDelta(base.content, entry.content)
		if err != nil {
			return err
		}
		object = &memoryObject{objectType: base.objectType, content: content}
	}
	object.hash = plumbing.ComputeHash(object.objectType, object.content)
	u.objects[object.hash] = object
	u.objectsByOffset[entry.header.Offset] = object
	for _, key := range []deltaBase{{hash: object.hash}, {offset: entry.header.Offset}} {
		deltas := u.deltasByBase[key]
		delete(u.deltasByBase, key)
		for _, delta := range deltas {
			if err := u.addEntry(delta); err != nil {
				return err
			}
		}
	}
	return nil
}

// applyDelta replaces the delta's share of the budget with that of its result.
func (u *unpacker) applyDelta(base, delta []byte) ([]byte, error) {
	_, baseSizeLength := binary.Uvarint(delta)
	if baseSizeLength <= 0 {
		return nil, packfile.ErrInvalidDelta
	}
	resultSize, _ := binary.Uvarint(delta[baseSizeLength:]) // PatchDelta rejects an invalid size
	u.budget.releaseObject(uint64(len(delta)))
	if err := u.budget.reserveObject(resultSize); err != nil {
		return nil, err
	}
	return packfile.PatchDelta(base, delta)
}

func (b *sizeBudget) releaseObject(size uint64) {
	b.objectCount--
	b.byteCount -= size
}
