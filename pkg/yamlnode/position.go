package yamlnode

import (
	"fmt"
	"path/filepath"
)

// Pos is a position in a file. Line and Col start at 1, and are 0 if unknown.
type Pos struct {
	File      string
	Line, Col int
}

func (p Pos) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Col == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Col)
}

// ResolveRelative resolves path against the directory of the file that contains pos.
func ResolveRelative(pos Pos, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(pos.File), path)
}
