// Package programspec converts desired programs and hosts to the types of the
// Supervisor client, identically for the controller and for `damper run`.
package programspec

import (
	"net"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

// NewClientConfig returns the client configuration for host, or for the local machine if host is nil.
func NewClientConfig(host *desired.Host, settings desired.Supervisor) supervisor.Config {
	config := supervisor.Config{Command: settings.Command, Directory: settings.Directory}
	if host != nil {
		config.SSH = &supervisor.SSH{
			Address:    net.JoinHostPort(host.Address, strconv.Itoa(host.SSHPort)),
			User:       host.Username,
			KeyFile:    host.KeyFile.LocalPath(),
			Password:   host.Password,
			KnownHosts: host.KnownHosts.LocalPath(),
		}
	}
	return config
}

// NewProgram converts program to its Supervisor specification.
func NewProgram(program *desired.Program) supervisor.Program {
	return supervisor.Program{
		Name:        program.Name,
		Args:        program.Command,
		Directory:   program.Directory,
		Env:         program.Env,
		User:        program.User,
		OnDemand:    program.OnDemand,
		StartTime:   program.StartTime,
		StopTimeout: program.StopTimeout,
		StopSignal:  string(program.StopSignal),
		LogSizeMB:   program.LogSizeMB,
		LogBackups:  program.LogBackups,
	}
}

const runCommentPrefix = "Started by damper run, format 1, attempt "

// FormatRunComment returns the comment that replaces the ownership marker in the file of a program that `damper run` started.
func FormatRunComment(attemptID string) string { return runCommentPrefix + attemptID }

// ParseRunComment is the inverse of FormatRunComment. It returns false for any other comment.
func ParseRunComment(comment string) (attemptID string, ok bool) {
	return strings.CutPrefix(comment, runCommentPrefix)
}
