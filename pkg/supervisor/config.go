package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// supervisord's configuration format cannot represent a line break, and treats quotes, %, ; and #
// as syntax. A program's command, directory and environment are therefore rendered as a start
// script with those characters in octal, which launcherCommand decodes and runs. The script is
// passed in an environment variable, which other users cannot read.
const (
	scriptVariable  = "DAMPER_START"
	scriptPrefix    = scriptVariable + `="set -e; unset ` + scriptVariable
	launcherCommand = `/bin/sh -c 'eval "$(printf %%b "$` + scriptVariable + `")"' damper`
	maxScriptBytes  = 120 << 10 // Linux limits an environment variable to 128 KiB
)

// DefaultLogBackups is the default number of rotated log files for each stream.
const DefaultLogBackups = 10

// Program is the specification of a Supervisor program. Zero values select the defaults.
type Program struct {
	Name      string
	Args      []secret.Text
	Directory string
	Env       map[string]secret.Text
	User      string
	// OnDemand disables autostart and autorestart: the caller starts the program.
	OnDemand bool

	StartTime, StopTimeout time.Duration
	StopSignal             string
	LogSizeMB, LogBackups  int
}

// Setting is one option of a program's configuration, or one statement of its start script.
type Setting struct {
	Name  string
	Value secret.Text
}

// RenderConfig returns the program's configuration section. It contains the secrets in plain text.
func (p Program) RenderConfig() (string, error) {
	var script []string
	if p.Directory != "" {
		script = append(script, "cd -- "+textutil.QuoteShellArgument(p.Directory))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		script = append(script, "export "+name+"="+textutil.QuoteShellArgument(p.Env[name].Reveal()))
	}
	args := make([]string, len(p.Args))
	for i, arg := range p.Args {
		args[i] = arg.Reveal()
	}
	script = append(script, "exec "+quoteArguments(args))

	var config strings.Builder
	fmt.Fprintf(&config, "[program:%s]\ncommand=%s\nenvironment=%s\n", encodeName(p.Name), launcherCommand, scriptPrefix)
	for _, line := range script {
		config.WriteString("  " + encodeOctal(line) + "\n")
	}
	config.WriteString("  \"\n")
	if config.Len() > maxScriptBytes {
		return "", fmt.Errorf("`command` and `env` of program %s exceed 120 KiB; move the data to a file on the host", p.Name)
	}
	startSeconds := roundUpToSeconds(cmp.Or(p.StartTime, time.Second))
	if p.OnDemand {
		startSeconds = 0 // otherwise supervisord treats an early exit as a failed start, and retries
	}
	if p.User != "" {
		fmt.Fprintf(&config, "user=%s\n", p.User)
	}
	fmt.Fprintf(&config, "autostart=%[1]t\nautorestart=%[1]t\nstartsecs=%d\n", !p.OnDemand, startSeconds)
	fmt.Fprintf(&config, "stopsignal=%s\nstopwaitsecs=%d\nstopasgroup=true\n", cmp.Or(p.StopSignal, "TERM"), roundUpToSeconds(cmp.Or(p.StopTimeout, 30*time.Second)))
	for _, stream := range StreamNames {
		fmt.Fprintf(&config, "%[1]s_logfile=%%(here)s/%[2]s.%[1]s\n%[1]s_logfile_maxbytes=%[3]dMB\n%[1]s_logfile_backups=%[4]d\n",
			stream, encodeName(p.Name), cmp.Or(p.LogSizeMB, 50), cmp.Or(p.LogBackups, DefaultLogBackups))
	}
	return config.String(), nil
}

func roundUpToSeconds(duration time.Duration) int { return int(math.Ceil(duration.Seconds())) }

// ListSettings returns the settings that RenderConfig renders. A value that derives from a secret is a secret.
func (p Program) ListSettings() ([]Setting, error) {
	config, err := p.RenderConfig()
	settings := ParseSettings(config)
	for i, setting := range settings {
		if name, ok := strings.CutPrefix(setting.Name, "env."); ok {
			settings[i].Value = secret.Derive(setting.Value.Reveal(), p.Env[name])
		} else if setting.Name == "command" {
			settings[i].Value = secret.Derive(setting.Value.Reveal(), p.Args...)
		}
	}
	return settings, err
}

var (
	optionPattern = regexp.MustCompile(`^(\w+)\s*=\s*(.*)$`)
	exportPattern = regexp.MustCompile(`(?s)^export (\w+)=(.*)$`)
)

// ParseSettings parses the output of RenderConfig, which an operator may have
// edited. Unrecognized lines are joined in the setting "other".
func ParseSettings(config string) []Setting {
	var settings []Setting
	addSetting := func(name, value string) {
		if i := slices.IndexFunc(settings, func(setting Setting) bool { return setting.Name == name }); i >= 0 {
			settings[i].Value = secret.Plain(settings[i].Value.Reveal() + "\n" + value)
		} else {
			settings = append(settings, Setting{Name: name, Value: secret.Plain(value)})
		}
	}
	for rawLine := range strings.Lines(config) {
		line := strings.TrimSpace(rawLine)
		statement := decodeOctal(line)
		optionMatch := optionPattern.FindStringSubmatch(line)
		exportMatch := exportPattern.FindStringSubmatch(statement)
		switch {
		case line == "" || line[0] == ';' || line[0] == '#':
		case exportMatch != nil:
			addSetting("env."+exportMatch[1], exportMatch[2])
		case strings.HasPrefix(statement, "cd -- "):
			addSetting("directory", strings.TrimPrefix(statement, "cd -- "))
		case strings.HasPrefix(statement, "exec "):
			addSetting("command", strings.TrimPrefix(statement, "exec "))
		case optionMatch != nil && optionMatch[1] != "command" && optionMatch[1] != "environment" && rawLine[0] != ' ':
			addSetting(optionMatch[1], optionMatch[2])
		default:
			addSetting("other", line)
		}
	}
	return settings
}
