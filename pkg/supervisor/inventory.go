package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Inventory lists the configuration files and processes of one supervisord.
type Inventory struct {
	// ID identifies the state directory, which several host names may resolve to. It is empty until supervisord first starts.
	ID            string
	DaemonRunning bool
	Files         map[string]ConfigFile // keyed by program name
	Processes     map[string]Process    // keyed by program name
}

// ConfigFile is a program's configuration file on the host.
type ConfigFile struct {
	Comment string // the first line, without the leading semicolon
	Config  string // the remaining lines
	// Unapplied is true if ApplyProgram was interrupted, so supervisord may still run an earlier configuration.
	Unapplied bool
}

func (f ConfigFile) formatContent() string { return "; " + f.Comment + "\n" + f.Config }

// ProcessState is supervisord's name for the state of a process.
type ProcessState string

// The process states. StateAbsent means that supervisord has not loaded the program.
const (
	StateAbsent   ProcessState = ""
	StateStopped  ProcessState = "STOPPED"
	StateStarting ProcessState = "STARTING"
	StateRunning  ProcessState = "RUNNING"
	StateBackoff  ProcessState = "BACKOFF"
	StateStopping ProcessState = "STOPPING"
	StateExited   ProcessState = "EXITED"
	StateFatal    ProcessState = "FATAL"
)

// IsActive reports whether a process exists, or supervisord is about to spawn one.
func (s ProcessState) IsActive() bool {
	return slices.Contains([]ProcessState{StateStarting, StateRunning, StateBackoff, StateStopping}, s)
}

// Process is the status of a program, as reported by supervisord.
type Process struct {
	State      ProcessState
	Started    bool          // true if the program has started at least once since supervisord started
	Age        time.Duration // time since the last start, by the host's clock
	ExitCode   int           // -1 if a signal terminated the process
	SpawnError string
}

func parseProcess(info rpcValue) Process {
	return Process{
		State:      ProcessState(info.getMember("statename").String),
		Started:    info.getMember("start").Int > 0,
		Age:        time.Duration(info.getMember("now").Int-info.getMember("start").Int) * time.Second,
		ExitCode:   info.getMember("exitstatus").Int,
		SpawnError: info.getMember("spawnerr").String,
	}
}

// GetProcess returns the status of program. Its state is also StateAbsent if supervisord is not running.
func (c *Client) GetProcess(ctx context.Context, program string) (Process, error) {
	info, err := c.callMethod(ctx, "getProcessInfo", formatNameParam(program))
	if errors.Is(err, ErrNotRunning) {
		return Process{}, nil
	}
	return parseProcess(info), ignoreFaults(err, faultBadName)
}

// GetInventory reads the configuration file and status of every program.
func (c *Client) GetInventory(ctx context.Context) (Inventory, error) {
	output, err := c.runReadScript(ctx, `[ ! -e id ] || cat id
		for file in *.conf; do
			[ -e "$file" ] || continue
			unapplied=; [ ! -e "${file%.conf}.unapplied" ] || unapplied=yes
			printf '\0%s\0%s\0' "${file%.conf}" "$unapplied"
			cat "./$file" 2>/dev/null || [ ! -e "$file" ]
		done`)
	if err != nil {
		return Inventory{}, fmt.Errorf("read the programs in %s: %w", c.stateDirectory, err)
	}
	fields := strings.Split(string(output), "\x00")
	inventory := Inventory{ID: fields[0], Files: map[string]ConfigFile{}, Processes: map[string]Process{}}
	for entry := range slices.Chunk(fields[1:], 3) {
		if len(entry) < 3 {
			return Inventory{}, fmt.Errorf("read the programs in %s: a .conf file contains a NUL byte", c.stateDirectory)
		}
		file := ConfigFile{Config: entry[2], Unapplied: entry[1] != ""}
		if content, ok := strings.CutPrefix(file.Config, "; "); ok {
			file.Comment, file.Config, _ = strings.Cut(content, "\n")
		}
		inventory.Files[decodeName(entry[0])] = file
	}
	if len(output) == 0 {
		return inventory, nil
	}
	processList, err := c.callMethod(ctx, "getAllProcessInfo", "")
	if err != nil && !errors.Is(err, ErrNotRunning) {
		return Inventory{}, fmt.Errorf("list supervisord's processes: %w", err)
	}
	inventory.DaemonRunning = err == nil
	for _, info := range processList.Items {
		inventory.Processes[decodeName(info.getMember("name").String)] = parseProcess(info)
	}
	return inventory, nil
}
