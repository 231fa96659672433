package desired

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Path is the path of a file or a directory. In the configuration it is relative to the declaring file.
type Path string

// DecodeNode decodes and resolves the path.
func (p *Path) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	var path string
	decoder.Decode(node, &path)
	if path != "" {
		*p = Path(resolvePath(node.Pos, path))
	}
}

// resolvePath resolves path relative to the file of pos, or to the home directory if it starts with ~/.
func resolvePath(pos yamlnode.Pos, path string) string {
	if strings.HasPrefix(path, "~/") {
		if homeDirectory, err := os.UserHomeDir(); err == nil {
			return filepath.Join(homeDirectory, path[1:])
		}
	}
	return yamlnode.ResolveRelative(pos, path)
}

// SSHFile is a path on the SSH client, which may be damper or an Airflow worker.
type SSHFile struct {
	DeclaredPath string       `yaml:"-"` // the unresolved path, as declared
	Pos          yamlnode.Pos `yaml:"-"`
}

// DecodeNode decodes the path without resolving it.
func (f *SSHFile) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	decoder.Decode(node, &f.DeclaredPath)
	if f.DeclaredPath != "" {
		f.Pos = node.Pos
	}
}

// LocalPath returns the resolved path on this machine, or "" if it is not set.
func (f SSHFile) LocalPath() string {
	if f.DeclaredPath == "" {
		return ""
	}
	return resolvePath(f.Pos, f.DeclaredPath)
}
