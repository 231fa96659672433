package gitsource

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

var (
	ancestrySuffixPattern = regexp.MustCompile(`^(.+)([~^])(\d*)$`)
	hashPrefixPattern     = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)
)

// resolveRevision returns the commit of a ref or a hash, which may be abbreviated, and may have the suffixes ~N and ^N.
func (r localRepository) resolveRevision(objects localObjects, revision string) (plumbing.Hash, error) {
	match := ancestrySuffixPattern.FindStringSubmatch(revision)
	if match == nil {
		hash, err := r.resolveName(objects, revision)
		if err != nil {
			return hash, err
		}
		return peelTags(objects, hash)
	}
	hash, err := r.resolveRevision(objects, match[1])
	if err != nil {
		return hash, err
	}
	number, err := strconv.Atoi(cmp.Or(match[3], "1"))
	if err != nil {
		return hash, err
	}
	generationCount, parentIndex := number, 0
	if match[2] == "^" && number > 0 {
		generationCount, parentIndex = 1, number-1
	}
	for range generationCount {
		commit, err := readCommit(objects, hash)
		if err != nil {
			return hash, err
		}
		if parentIndex >= len(commit.ParentHashes) {
			return hash, fmt.Errorf("commit %.12s has no parent %d", hash, parentIndex+1)
		}
		hash = commit.ParentHashes[parentIndex]
	}
	return hash, nil
}

func (r localRepository) resolveName(objects localObjects, name string) (plumbing.Hash, error) {
	for _, rule := range plumbing.RefRevParseRules {
		if ref, err := storer.ResolveReference(r.openRefs(), plumbing.ReferenceName(fmt.Sprintf(rule, name))); err == nil && !ref.Hash().IsZero() {
			return ref.Hash(), nil
		}
	}
	var hashes []plumbing.Hash
	if hashPrefixPattern.MatchString(name) {
		prefix, _ := hex.DecodeString(name[:len(name)/2*2]) // the pattern admits only hex digits
		for _, storage := range objects {
			candidates, err := storage.HashesWithPrefix(prefix)
			if err != nil {
				return plumbing.ZeroHash, err
			}
			hashes = append(hashes, candidates...)
		}
	}
	hashes = slices.DeleteFunc(hashes, func(hash plumbing.Hash) bool { return !strings.HasPrefix(hash.String(), strings.ToLower(name)) })
	switch hashes = slices.Compact(hashes); len(hashes) {
	case 0:
		return plumbing.ZeroHash, errors.New("the clone has no such branch, tag or commit")
	case 1:
		return hashes[0], nil
	}
	return plumbing.ZeroHash, errors.New("the abbreviated hash is ambiguous")
}
