package gitsource

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
)

// fileConnection reads a repository on the host directly.
type fileConnection struct {
	repository localRepository
	objects    localObjects
}

// connectFile accepts a work tree or a bare repository.
func connectFile(directory string) (connection, error) {
	if _, err := os.Stat(filepath.Join(directory, ".git")); err == nil {
		directory = filepath.Join(directory, ".git")
	}
	repository, err := locateRepository(directory)
	if err == nil {
		err = repository.checkFormat()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the path is not a git repository")
	}
	if err != nil {
		return nil, err
	}
	return &fileConnection{repository: repository, objects: repository.openObjects()}, nil
}

func (c *fileConnection) listRefs(context.Context) (refTable, error) {
	head, err := c.repository.readHead()
	if err != nil {
		return nil, err
	}
	iterator, err := c.repository.openRefs().IterReferences()
	if err != nil {
		return nil, err
	}
	refs := refTable{}
	err = iterator.ForEach(func(ref *plumbing.Reference) error {
		refs[ref.Name().String()] = ref.Hash()
		return nil
	})
	refs["HEAD"] = head
	return refs, err
}

func (c *fileConnection) fetchObjects(context.Context, fetchRequest) (objectReader, error) {
	return c.objects, nil
}

func (c *fileConnection) close() { c.objects.close() }
