package gitsource

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/damper-ctl/damper/pkg/fileset"
)

// loadedFile is a configuration file, as it was read from the host.
type loadedFile struct {
	path    string // slash-separated, and relative to the tree with which it is compared
	content []byte
}

// listLoadedFiles gives a file outside root a path that no tree contains.
func listLoadedFiles(root string, contents map[string][]byte) []loadedFile {
	var files []loadedFile
	for path, content := range contents {
		relativePath, _ := filepath.Rel(root, fileset.RealPath(path)) // empty for a path on another volume
		files = append(files, loadedFile{path: filepath.ToSlash(relativePath), content: content})
	}
	return files
}

// matchFiles reports whether the tree, which is checked out in directory, contains all files.
// It reads only the subtrees on the paths of those files.
func matchFiles(objects objectReader, treeHash plumbing.Hash, directory string, files []loadedFile) (bool, error) {
	filesByEntryName := map[string][]loadedFile{}
	for _, file := range files {
		name, rest, _ := strings.Cut(file.path, "/")
		filesByEntryName[name] = append(filesByEntryName[name], loadedFile{path: rest, content: file.content})
	}
	entries, err := readTree(objects, treeHash)
	if err != nil {
		return false, err
	}
	for _, entry := range entries {
		entryFiles := filesByEntryName[entry.Name]
		if entryFiles == nil {
			continue
		}
		if matches, err := matchEntry(objects, entry, filepath.Join(directory, entry.Name), entryFiles); !matches {
			return false, err
		}
		delete(filesByEntryName, entry.Name)
	}
	return len(filesByEntryName) == 0, nil
}

func matchEntry(objects objectReader, entry object.TreeEntry, path string, files []loadedFile) (bool, error) {
	switch entry.Mode {
	case filemode.Dir:
		return matchFiles(objects, entry.Hash, path, files)
	case filemode.Submodule:
		return matchSubmodule(entry.Hash, path, files), nil
	}
	return files[0].path == "" && matchBlob(entry.Hash, files[0].content), nil
}

// matchSubmodule compares files with the commit that the superproject records. It returns false if that commit is
// unreadable.
func matchSubmodule(commitHash plumbing.Hash, directory string, files []loadedFile) bool {
	repository, err := locateRepository(filepath.Join(directory, ".git"))
	if err != nil {
		return false
	}
	objects := repository.openObjects()
	defer objects.close()
	commit, err := readCommit(objects, commitHash)
	if err != nil {
		return false
	}
	matches, err := matchFiles(objects, commit.TreeHash, directory, files)
	return matches && err == nil
}

// matchBlob also accepts the CRLF line endings that core.autocrlf and the eol attribute write on checkout.
func matchBlob(hash plumbing.Hash, content []byte) bool {
	return plumbing.ComputeHash(plumbing.BlobObject, content) == hash ||
		plumbing.ComputeHash(plumbing.BlobObject, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))) == hash
}
