package desired

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Supervisor configures the private supervisord of each host.
type Supervisor struct {
	// Command is the path of supervisord. The default is to search PATH.
	Command string `yaml:"command"`
	// Directory contains a subdirectory for each machine, with its configuration, socket and logs.
	// A relative path starts at the home directory. The default is .damper.
	Directory string `yaml:"folder"`
}

// DecodeNode decodes and validates the section.
func (s *Supervisor) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, s) {
		return
	}
	s.Directory = strings.TrimPrefix(s.Directory, "~/")
	s.Command = strings.Replace(s.Command, "~/", "./", 1)
	// supervisord expands the path of its directory as a format string and as a glob.
	if strings.ContainsAny(s.Directory, "%*?[\n") {
		decoder.Errorf(node.Get("folder").Pos, "folder: supervisord cannot use a directory whose path contains %%, *, ? or [")
	}
}
