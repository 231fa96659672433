package gitsource

import (
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// objectReader returns plumbing.ErrObjectNotFound for an object that it lacks.
type objectReader interface {
	readObject(plumbing.Hash) (plumbing.EncodedObject, error)
}

// decodableObject is a commit, a tree or a tag.
type decodableObject interface {
	Type() plumbing.ObjectType
	Decode(plumbing.EncodedObject) error
}

func decodeObject(objects objectReader, hash plumbing.Hash, destination decodableObject) error {
	encodedObject, err := objects.readObject(hash)
	if err == nil {
		err = destination.Decode(encodedObject)
	}
	if err != nil {
		return fmt.Errorf("read %s %s: %w", destination.Type(), hash, err)
	}
	return nil
}

func readCommit(objects objectReader, hash plumbing.Hash) (*object.Commit, error) {
	var commit object.Commit
	return &commit, decodeObject(objects, hash, &commit)
}

func readTree(objects objectReader, hash plumbing.Hash) ([]object.TreeEntry, error) {
	var tree object.Tree
	err := decodeObject(objects, hash, &tree)
	return tree.Entries, err
}

func readContent(encodedObject plumbing.EncodedObject) ([]byte, error) {
	reader, err := encodedObject.Reader()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	content := make([]byte, encodedObject.Size())
	_, err = io.ReadFull(reader, content)
	return content, err
}
