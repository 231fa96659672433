package gitsource

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

const objectCacheSize = 8 * cache.MiByte

// localRepository locates a repository on the host. It holds no open file.
type localRepository struct {
	gitDirectory    string // contains HEAD
	commonDirectory string // contains the objects and the refs; differs from gitDirectory in a linked work tree
}

// locateRepository accepts a git directory, or the .git file that refers to one from a linked work tree or a submodule.
func locateRepository(path string) (localRepository, error) {
	info, err := os.Stat(path)
	if err != nil {
		return localRepository{}, err
	}
	if !info.IsDir() {
		if path, err = readPathFile(path, "gitdir:"); err != nil {
			return localRepository{}, err
		}
	}
	commonDirectory, err := readPathFile(filepath.Join(path, "commondir"), "")
	if errors.Is(err, fs.ErrNotExist) {
		return localRepository{gitDirectory: path, commonDirectory: path}, nil
	}
	return localRepository{gitDirectory: path, commonDirectory: commonDirectory}, err
}

// readPathFile returns the path that follows prefix in file, resolved against the directory of file.
func readPathFile(file, prefix string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	path, hasPrefix := strings.CutPrefix(string(data), prefix)
	if !hasPrefix {
		return "", fmt.Errorf("%s does not start with %q", file, prefix)
	}
	return resolvePath(filepath.Dir(file), strings.TrimSpace(path)), nil
}

func resolvePath(baseDirectory, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(baseDirectory, path)
}

// checkFormat rejects the formats that go-git would misread as an empty or a corrupt repository.
func (r localRepository) checkFormat() error {
	file, err := os.Open(filepath.Join(r.commonDirectory, "config"))
	if err != nil {
		return err
	}
	defer file.Close()
	settings := config.New()
	_ = config.NewDecoder(file).Decode(settings) // git accepts more syntax than go-git; `git init` writes the extensions first
	for extension, supportedValue := range map[string]string{"objectformat": "sha1", "refstorage": "files"} {
		if value := settings.Section("extensions").Option(extension); value != "" && value != supportedValue {
			return fmt.Errorf("extensions.%s is %q, but only %q is supported", extension, value, supportedValue)
		}
	}
	return nil
}

func (r localRepository) openRefs() storer.ReferenceStorer {
	files := dotgit.NewRepositoryFilesystem(osfs.New(r.gitDirectory), osfs.New(r.commonDirectory))
	return filesystem.NewStorage(files, nil)
}

// readHead returns the zero hash if the current branch has no commit yet.
func (r localRepository) readHead() (plumbing.Hash, error) {
	refs := r.openRefs()
	if _, err := refs.Reference(plumbing.HEAD); err != nil {
		return plumbing.ZeroHash, fmt.Errorf("read HEAD: %w", err)
	}
	head, err := storer.ResolveReference(refs, plumbing.HEAD)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return plumbing.ZeroHash, nil
	}
	if err != nil {
		return plumbing.ZeroHash, fmt.Errorf("resolve HEAD: %w", err)
	}
	return head.Hash(), nil
}

// listHeadDirectories returns the directories in which git writes when HEAD changes.
func (r localRepository) listHeadDirectories() []string {
	directories := []string{r.gitDirectory}
	if head, err := r.openRefs().Reference(plumbing.HEAD); err == nil && head.Type() == plumbing.SymbolicReference {
		directories = append(directories, filepath.Dir(filepath.Join(r.commonDirectory, head.Target().String())))
	}
	return directories
}

// localObjects is the object directory of a repository, followed by its alternates.
// It does not detect packs that git writes after its first read, so each operation opens a new localObjects.
type localObjects []*filesystem.Storage

func (r localRepository) openObjects() localObjects {
	objectCache := cache.NewObjectLRU(objectCacheSize)
	var objects localObjects
	// go-git's own support for alternates reads their pack indexes again for each object.
	directories := []string{filepath.Join(r.commonDirectory, "objects")}
	for i := 0; i < len(directories); i++ {
		options := filesystem.Options{MaxOpenDescriptors: 32, LargeObjectThreshold: int64(objectCacheSize)}
		objects = append(objects, filesystem.NewStorageWithOptions(osfs.New(filepath.Dir(directories[i])), objectCache, options))
		alternates, _ := os.ReadFile(filepath.Join(directories[i], "info", "alternates")) // most repositories have no alternates
		for line := range strings.Lines(string(alternates)) {
			if alternate := resolvePath(directories[i], strings.TrimSpace(line)); !slices.Contains(directories, alternate) {
				directories = append(directories, alternate)
			}
		}
	}
	return objects
}

func (o localObjects) readObject(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	for _, storage := range o {
		encodedObject, err := storage.EncodedObject(plumbing.AnyObject, hash)
		if !errors.Is(err, plumbing.ErrObjectNotFound) {
			return encodedObject, err
		}
	}
	return nil, plumbing.ErrObjectNotFound
}

func (o localObjects) close() {
	for _, storage := range o {
		_ = storage.Close() // the files were only read
	}
}
