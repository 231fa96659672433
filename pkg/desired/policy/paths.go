package policy

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// pathPattern is a path or a glob of a rule. It also matches everything below a directory that it matches.
type pathPattern struct {
	// anchors are the real paths of the directory that glob is relative to. There are two if the policy's file is a symlink.
	anchors []string
	glob    string
}

// newPathPattern resolves no symlink below the policy's directory, because a confined team may control those.
func newPathPattern(files fileset.FileSystem, pos yamlnode.Pos, glob string) pathPattern {
	glob = path.Clean(filepath.ToSlash(glob))
	if filepath.IsAbs(glob) {
		directory, remainder := doublestar.SplitPattern(glob)
		return pathPattern{anchors: []string{fileset.RealPath(directory)}, glob: remainder}
	}
	parents := "."
	for strings.HasPrefix(glob, "../") {
		glob = strings.TrimPrefix(glob, "../")
		parents = filepath.Join(parents, "..")
	}
	pattern := pathPattern{glob: glob}
	for _, policyPath := range []string{pos.File, files.RealPath(pos.File)} {
		pattern.anchors = append(pattern.anchors, files.RealPath(filepath.Join(filepath.Dir(policyPath), parents)))
	}
	return pattern
}

// matchesPath reports whether an absolute path, or one relative to a repository's root, matches as it is written.
func (p pathPattern) matchesPath(filePath string) bool {
	return slices.ContainsFunc(p.anchors, func(anchor string) bool {
		relativePath, err := filepath.Rel(anchor, filePath)
		if err != nil || !filepath.IsLocal(relativePath) {
			return false
		}
		// Kubernetes mounts each file of a volume as a symlink into a directory such as ..2027_01_08.
		segments := slices.DeleteFunc(strings.Split(filepath.ToSlash(relativePath), "/"), func(name string) bool { return strings.HasPrefix(name, "..") })
		name := strings.Join(segments, "/")
		return doublestar.MatchUnvalidated(p.glob, name) || doublestar.MatchUnvalidated(path.Join(p.glob, "**"), name)
	})
}

// resolveRealPath reads an absolute path from the host, as fileset.Reader does.
func resolveRealPath(files fileset.FileSystem, filePath string) string {
	if filepath.IsAbs(filePath) {
		return fileset.RealPath(filePath)
	}
	return files.RealPath(filePath)
}

// listAliases returns filePath with the symlinks in each of its prefixes resolved. A file is
// under a rule if any of them matches, so that no symlink takes it out of the rule.
func listAliases(files fileset.FileSystem, filePath string) []string {
	var aliases []string
	remainder := ""
	for prefix := files.AbsPath(filePath); ; prefix = filepath.Dir(prefix) {
		aliases = append(aliases, filepath.Join(resolveRealPath(files, prefix), remainder))
		if filepath.Dir(prefix) == prefix {
			return slices.Compact(aliases)
		}
		remainder = filepath.Join(filepath.Base(prefix), remainder)
	}
}

// getStaticPrefix returns the part of glob before its first segment with a wildcard.
func getStaticPrefix(glob string) string {
	if !strings.ContainsAny(glob, `*?[{\`) {
		return glob
	}
	directory, _ := doublestar.SplitPattern(glob)
	return directory
}

func pathExists(files fileset.FileSystem, filePath string) bool {
	_, err := files.Stat(filePath)
	return err == nil
}
