package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const stopPollInterval = 50 * time.Millisecond

// ApplyProgram writes the configuration file of program and starts it, after starting supervisord
// if necessary. The program restarts only if its loaded configuration differs, and other programs
// are unaffected. If supervisord rejects the file, the previous file is restored.
func (c *Client) ApplyProgram(ctx context.Context, program string, file ConfigFile) error {
	encodedName := encodeName(program)
	_, err := c.runWriteScript(ctx, `rm -f "$1.before"; [ ! -e "$1.conf" ] || ln "$1.conf" "$1.before"
		: >"$1.unapplied"; write_file "$1.conf" "$2"`, encodedName, file.formatContent())
	if err != nil {
		return fmt.Errorf("write %s/%s.conf: %w", c.stateDirectory, encodedName, err)
	}
	changedNames, err := c.reloadConfig(ctx)
	if _, isRejected := errors.AsType[rpcFault](err); isRejected || errors.Is(err, errDaemonStart) {
		// An invalid file would prevent supervisord from loading the files of all other programs.
		_, rollbackErr := c.runWriteScript(ctx, `if [ -e "$1.before" ]; then mv -f "$1.before" "$1.conf"; else rm -f "$1.conf" "$1.unapplied"; fi`, encodedName)
		return errors.Join(err, rollbackErr)
	} else if err != nil {
		return err
	}
	if slices.ContainsFunc(changedNames, func(name rpcValue) bool { return name.String == encodedName }) {
		if err := c.unloadProgram(ctx, program); err != nil {
			return err
		}
	}
	if _, err := c.callMethod(ctx, "addProcessGroup", formatNameParam(program)); ignoreFaults(err, faultAlreadyAdded) != nil {
		return err
	}
	if err := c.startProgram(ctx, program); err != nil {
		return err
	}
	_, err = c.runWriteScript(ctx, `rm -f "$1.before" "$1.unapplied"`, encodedName)
	return err
}

// startProgram starts program unless it is running. It first waits for a stopping
// process to exit, because startProcess returns true for a stopping process and spawns no new process.
func (c *Client) startProgram(ctx context.Context, program string) error {
	for {
		process, err := c.GetProcess(ctx, program)
		if err != nil {
			return err
		}
		if process.State != StateStopping {
			_, err := c.callMethod(ctx, "startProcess", formatNameParam(program)+noWaitParam)
			return ignoreFaults(err, faultAlreadyStarted)
		}
		if !backoff.Sleep(ctx, stopPollInterval) {
			return ctx.Err()
		}
	}
}

// reloadConfig makes supervisord reread its files, and returns the encoded names of the programs whose configuration changed.
func (c *Client) reloadConfig(ctx context.Context) ([]rpcValue, error) {
	if err := c.ensureDaemon(ctx); err != nil {
		return nil, err
	}
	response, err := c.callMethod(ctx, "reloadConfig", "")
	if err != nil {
		return nil, err
	}
	if len(response.Items) != 1 || len(response.Items[0].Items) != 3 {
		return nil, errors.New("call supervisor.reloadConfig: the response lacks the lists of added, changed and removed programs")
	}
	return response.Items[0].Items[1].Items, nil
}

// WriteConfigFile writes the file of program without reloading supervisord, which suffices if only file.Comment changed.
func (c *Client) WriteConfigFile(ctx context.Context, program string, file ConfigFile) error {
	_, err := c.runWriteScript(ctx, `write_file "$1.conf" "$2"`, encodeName(program), file.formatContent())
	return err
}

// StopProgram stops program and waits for it to exit.
func (c *Client) StopProgram(ctx context.Context, program string) error {
	for {
		process, err := c.GetProcess(ctx, program)
		if err != nil || !process.State.IsActive() {
			return err
		}
		if _, err := c.callMethod(ctx, "stopProcess", formatNameParam(program)+noWaitParam); ignoreFaults(err, faultNotRunning, faultBadName) != nil {
			return err
		}
		if !backoff.Sleep(ctx, stopPollInterval) {
			return ctx.Err()
		}
	}
}

// unloadProgram stops program and removes its process group from supervisord.
func (c *Client) unloadProgram(ctx context.Context, program string) error {
	for {
		if err := c.StopProgram(ctx, program); err != nil {
			return err
		}
		_, err := c.callMethod(ctx, "removeProcessGroup", formatNameParam(program))
		switch {
		case ignoreFaults(err, faultBadName) == nil, errors.Is(err, ErrNotRunning):
			return nil
		case ignoreFaults(err, faultStillRunning) != nil:
			return err
		}
		// StopProgram ran between a crash and the automatic restart.
	}
}

// RemoveProgram stops program and deletes its configuration file, but not its logs.
func (c *Client) RemoveProgram(ctx context.Context, program string) error {
	if err := c.unloadProgram(ctx, program); err != nil {
		return err
	}
	_, err := c.runWriteScript(ctx, `rm -f "$1.conf" "$1.before" "$1.unapplied"`, encodeName(program))
	return err
}

// ReadComment returns the ConfigFile.Comment of program, and whether the file exists.
func (c *Client) ReadComment(ctx context.Context, program string) (comment string, exists bool, err error) {
	output, err := c.runReadScript(ctx, `[ ! -e "$1.conf" ] || head -n 1 "$1.conf"`, encodeName(program))
	return strings.TrimSpace(strings.TrimPrefix(string(output), ";")), len(output) > 0, err
}
