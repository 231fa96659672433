// Package convert contains the code that the importers share: file parsing, the output
// tree with its errors and warnings, and the conversion of Airflow objects and cron jobs.
package convert

import (
	"time"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Options contains the inputs of a conversion other than the file.
type Options struct {
	// Read returns the content of a file that the converted file refers to.
	Read func(path string) ([]byte, error)
	// Getenv returns the value of an environment variable that the file refers to.
	Getenv func(name string) string
	// Overrides are Hydra overrides, for the laminar format.
	Overrides []string
	// Now is the current time. It is set only for a one-time conversion whose output is saved.
	Now time.Time
}

// Converter accumulates the result of converting one file.
type Converter struct {
	Options  Options
	Output   *yamlnode.Node // the damper configuration
	Errors   yamlnode.Errors
	Warnings yamlnode.Errors

	declarations    map[objectKey]yamlnode.Pos
	secretVariables map[secretKey]string // the name of the Airflow variable that stores each task secret
}

type objectKey struct{ section, name string }

// New returns a Converter for the file at path.
func New(path string, options Options) *Converter {
	return &Converter{
		Options:         options,
		Output:          nodes.NewMap(yamlnode.Pos{File: path}),
		declarations:    map[objectKey]yamlnode.Pos{},
		secretVariables: map[secretKey]string{},
	}
}

// IsDeclared reports whether section already has an object of that name.
func (c *Converter) IsDeclared(section, name string) bool {
	_, ok := c.declarations[objectKey{section, name}]
	return ok
}

// DeclareObject adds an object to a section of Output. A duplicate name is an error.
func (c *Converter) DeclareObject(section, name string, pos yamlnode.Pos, value *yamlnode.Node) {
	key := objectKey{section, name}
	if firstPos, ok := c.declarations[key]; ok {
		c.Errors.Add(pos, "%s: `%s` is declared twice; the first is at %s", section, name, firstPos)
		return
	}
	c.declarations[key] = pos
	if c.Output.Get(section) == nil {
		c.Output.Fields = append(c.Output.Fields, yamlnode.Field{Key: section, Pos: pos, Value: nodes.NewMap(pos)})
	}
	objects := c.Output.Get(section)
	objects.Fields = append(objects.Fields, yamlnode.Field{Key: name, Pos: pos, Value: value})
}
