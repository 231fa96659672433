package desired

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Program is a process that Supervisor runs. A string is short for its `command`.
type Program struct {
	Origin `yaml:",inline"`
	// Command is a string for /bin/sh, or a list of arguments that is executed without a shell.
	Command Command `yaml:"command"`
	// Host is the name of one of `hosts`, or a query that selects one. The default is the machine that damper runs on.
	Host *HostQuery `yaml:"host"`
	// Directory is the working directory, relative to the home directory. The default is the home directory.
	Directory string `yaml:"directory"`
	// Env holds the program's environment variables.
	Env map[string]secret.Text `yaml:"env"`
	// User is the account that the program runs as. Only root can switch to another account.
	User string `yaml:"user"`
	// StartTime is how long the process must run to count as started. The default is 1s.
	StartTime time.Duration `yaml:"start_time"`
	// StopSignal is the signal that stops the program. The default is TERM.
	StopSignal Signal `yaml:"stop_signal"`
	// StopTimeout is the delay between `stop_signal` and SIGKILL. The default is 30s.
	StopTimeout time.Duration `yaml:"stop_timeout"`
	// LogSizeMB is the size at which a log is rotated. The default is 50.
	LogSizeMB int `yaml:"log_size_mb"`
	// LogBackups is the number of rotated logs to keep for each stream. The default is 10.
	LogBackups int `yaml:"log_backups"`
	// OnDemand means that only `damper run` starts the program.
	OnDemand bool `yaml:"on_demand"`
	// Params declares the parameters of each run, used as ${params.NAME}: each name with its default, or with null if it is required.
	Params Params `yaml:"params"`
	// Lifecycle is the restart and stop policy of `damper run`.
	Lifecycle Lifecycle `yaml:"lifecycle"`
	// ExitCodes are the exit codes that `damper run` treats as success. The default is 0.
	ExitCodes []int `yaml:"exit_codes"`

	// ResolvedHost is the host that Host selected, or nil for the local machine.
	ResolvedHost *Host `yaml:"-"`

	node *yamlnode.Node
}

// Command is a program's argument vector.
type Command []secret.Text

// DecodeNode decodes a shell command or a list of arguments.
func (c *Command) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	priorErrorCount := len(decoder.Errors)
	decoder.Decode(node, (*[]secret.Text)(c))
	arguments := *c
	switch {
	case len(decoder.Errors) > priorErrorCount:
	case len(arguments) < len(node.Items):
		decoder.Errorf(node.Pos, `an argument has no value; write "" for an empty one`)
	case len(arguments) == 0 || !arguments[0].IsUnresolved() && strings.TrimSpace(arguments[0].Reveal()) == "":
		decoder.Errorf(node.Pos, "the command is empty")
	case node.IsScalar():
		*c = Command{secret.Plain("/bin/sh"), secret.Plain("-c"), node.Text}
	}
}

// Signal is a signal name without the prefix SIG.
type Signal string

var stopSignals = []string{"TERM", "INT", "HUP", "QUIT", "KILL", "USR1", "USR2"}

// UnmarshalText parses a name such as TERM or SIGINT.
func (s *Signal) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(string(text))), "SIG")
	if !slices.Contains(stopSignals, name) {
		return errors.New("unknown signal" + textutil.FormatSuggestion(name, stopSignals))
	}
	*s = Signal(name)
	return nil
}

var (
	envNamePattern  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	usernamePattern = regexp.MustCompile(`^\w[\w.@-]*$`)
)

// DecodeNode decodes and validates the short or the long form of a program.
func (p *Program) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	node = expandProgramShortForm(node).Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if key == "env" {
			return flagSensitiveValues(child)
		}
		return child
	})
	p.node = node
	if !decoder.DecodeFields(node, p) {
		return
	}
	decoder.Require(node, "command")
	p.Directory = strings.TrimPrefix(p.Directory, "~/") // a relative path already starts at the home directory
	validateOnDemandKeys(decoder, node, p.OnDemand, "params", "lifecycle", "exit_codes")
	validateParamNames(decoder, node.Get("params"))
	for name := range p.Env {
		if !envNamePattern.MatchString(name) {
			decoder.Errorf(node.Get("env").Get(name).Pos, "env: `%s` is not a valid variable name; use letters, digits and _", name)
		}
	}
	if p.User != "" && !usernamePattern.MatchString(p.User) {
		decoder.Errorf(node.Get("user").Pos, "user: expected a username or a numeric user ID")
	}
	for key, value := range map[string]int{"log_size_mb": p.LogSizeMB, "log_backups": p.LogBackups} {
		if node.Has(key) && (value < 1 || value > 1000) {
			decoder.Errorf(node.Get(key).Pos, "%s: expected a number from 1 to 1000", key)
		}
	}
	if slices.ContainsFunc(node.Texts(), func(text secret.Text) bool { return strings.Contains(text.Reveal(), "\x00") }) {
		decoder.Errorf(node.Pos, "a program's settings cannot contain a NUL character")
	}
}

func expandProgramShortForm(node *yamlnode.Node) *yamlnode.Node {
	if node.IsScalar() {
		return node.Wrap("command")
	}
	return node
}

// maxProgramNameBytes keeps the name valid as a file name even if every byte is escaped.
const maxProgramNameBytes = 64

// SetKey records and validates the program's name.
func (p *Program) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	p.Origin.SetKey(decoder, field)
	if strings.TrimSpace(field.Key) == "" || len(field.Key) > maxProgramNameBytes || strings.ContainsFunc(field.Key, unicode.IsControl) {
		decoder.Errorf(field.Pos, "a program name must be one line of 1 to %d bytes", maxProgramNameBytes)
	}
}

func (s *State) resolveProgramHosts(decoder *yamlnode.Decoder) {
	for _, program := range s.Programs {
		if program.Host != nil {
			program.ResolvedHost = s.selectHost(decoder, program.Host, resource.KindProgram.ID(program.Name).String())
		}
	}
}
