// Package fileset reads the files of one configuration load. It caches their
// content, confines reads to root directories, and detects later changes.
package fileset

import (
	"bytes"
	"errors"
	"hash"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// Reader reads the files of one load. It reads each file once and caches the
// result, so that a loaded state is unaffected by later changes on disk. It is
// safe for concurrent use.
type Reader struct {
	files        FileSystem
	isRepository bool
	roots        []string
	// outsideRootsErr is the cause of the error for a path that is outside every root.
	outsideRootsErr error

	mu    sync.Mutex // guards cache
	cache map[string]readResult
}

type readResult struct {
	data []byte
	err  error
}

// NewReader returns a Reader whose Read method is confined to the directories in roots.
func NewReader(roots ...string) *Reader { return NewHostReader(Host, roots...) }

// NewHostReader is NewReader for a file system that has the host's paths.
func NewHostReader(files FileSystem, roots ...string) *Reader {
	reader := &Reader{
		files:           files,
		outsideRootsErr: errors.New("path is outside the working directory and the -f directories; allow its directory with --root"),
		cache:           map[string]readResult{},
	}
	for _, root := range roots {
		reader.roots = append(reader.roots, files.RealPath(root))
	}
	return reader
}

// ErrOutsideRepository is the error for a path or a symlink that leaves a repository.
var ErrOutsideRepository = errors.New("path is outside the repository")

// NewRepositoryReader returns a Reader of repository, whose root directory is ".".
// Only ReadUnrestricted accepts an absolute path, which it reads from the host.
func NewRepositoryReader(repository FileSystem) *Reader {
	return &Reader{files: repository, isRepository: true, roots: []string{"."}, outsideRootsErr: ErrOutsideRepository, cache: map[string]readResult{}}
}

// IsRepository reports whether r is a result of NewRepositoryReader.
func (r *Reader) IsRepository() bool { return r.isRepository }

// FileSystem returns the source of the files. Its methods neither cache nor check the roots.
func (r *Reader) FileSystem() FileSystem { return r.files }

// Read returns the content of a file that another file refers to. After symlinks are
// resolved, path must be inside a root: the content can appear in a plan, which
// the author of a pull request can read.
func (r *Reader) Read(path string) ([]byte, error) {
	return r.readCached(path, func() error { return r.CheckPath(path) })
}

// CheckPath returns an error if path is outside every root.
func (r *Reader) CheckPath(path string) error {
	resolvedPath := r.files.RealPath(path)
	for _, root := range r.roots {
		if relativePath, err := filepath.Rel(root, resolvedPath); err == nil && filepath.IsLocal(relativePath) {
			return nil
		}
	}
	return wrapReadError(path, r.outsideRootsErr)
}

// ReadText calls Read, decodes any byte order mark and converts CRLF to LF, so
// that the result does not depend on the editor that saved the file.
func (r *Reader) ReadText(path string) (string, error) {
	data, err := r.Read(path)
	return strings.ReplaceAll(textutil.DecodeBOM(data), "\r\n", "\n"), err
}

// ReadUnrestricted is Read without the root check. It is for a path given on the
// command line, or for a file whose content is always treated as a secret.
func (r *Reader) ReadUnrestricted(path string) ([]byte, error) {
	return r.readCached(unrestrictedKeyPrefix+path, func() error { return nil })
}

// unrestrictedKeyPrefix starts the cache keys of ReadUnrestricted, so that Read never returns those entries.
const unrestrictedKeyPrefix = "\x00"

func (r *Reader) readCached(key string, checkAccess func() error) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	result, ok := r.cache[key]
	if !ok {
		if err := checkAccess(); err != nil {
			return nil, err
		}
		result.data, result.err = r.readFile(trimKeyPrefix(key))
		r.cache[key] = result
	}
	return result.data, result.err
}

func (r *Reader) readFile(path string) ([]byte, error) {
	files := r.files
	if r.isRepository && filepath.IsAbs(path) {
		files = Host
	}
	data, err := files.ReadFile(path)
	if err != nil {
		return nil, wrapReadError(path, err)
	}
	return data, nil
}

func trimKeyPrefix(key string) string { return strings.TrimPrefix(key, unrestrictedKeyPrefix) }

// Paths returns the sorted paths of all reads, including those of files that do not exist.
func (r *Reader) Paths() []string {
	var paths []string
	for key := range r.cloneCache() {
		paths = append(paths, trimKeyPrefix(key))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Contents returns the content of each file that Read returned, by path.
func (r *Reader) Contents() map[string][]byte {
	contents := map[string][]byte{}
	for key, result := range r.cloneCache() {
		if result.err == nil && !strings.HasPrefix(key, unrestrictedKeyPrefix) {
			contents[key] = result.data
		}
	}
	return contents
}

// WriteDigest writes the content of the files that Read returned to digest, in path order, except for omittedPaths.
func (r *Reader) WriteDigest(digest hash.Hash, omittedPaths ...string) {
	cache := r.cloneCache()
	for _, path := range omittedPaths {
		delete(cache, path)
	}
	for _, key := range slices.Sorted(maps.Keys(cache)) {
		if !strings.HasPrefix(key, unrestrictedKeyPrefix) {
			digest.Write(cache[key].data)
		}
	}
}

// HasChanged reads every file again and reports whether any result differs from the cached result.
func (r *Reader) HasChanged() bool {
	for key, cachedResult := range r.cloneCache() {
		data, err := r.readFile(trimKeyPrefix(key))
		if (err == nil) != (cachedResult.err == nil) || !bytes.Equal(data, cachedResult.data) {
			return true
		}
	}
	return false
}

func (r *Reader) cloneCache() map[string]readResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.cache)
}
