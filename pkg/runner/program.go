package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/supervisor"
	"github.com/damper-ctl/damper/pkg/supervisor/programspec"
)

// NewProgram returns a workload that client's supervisord runs.
func NewProgram(client *supervisor.Client, program *desired.Program, request Request, output *Output) (Workload, error) {
	values := slices.AppendSeq(slices.Clone(program.Command), maps.Values(program.Env))
	if unresolvedReferences := secret.Derive("", values...).UnresolvedReferences(); len(unresolvedReferences) > 0 {
		return nil, fmt.Errorf("program %s needs %s, which is unset or empty", program.Name, strings.Join(unresolvedReferences, ", "))
	}
	output.addSecrets(values...)
	spec, err := applyProgramParams(programspec.NewProgram(program), request.Params)
	if err != nil {
		return nil, err
	}
	spec.Name = request.computeInstanceID().formatName(program.Name)
	config, err := spec.RenderConfig()
	backend := &programBackend{client: client, program: program, name: spec.Name, config: config}
	return newDetachedWorkload(backend, request, fmt.Sprint(config, program.ExitCodes), output), err
}

// programBackend runs the attempts of one instance as one Supervisor program.
type programBackend struct {
	client  *supervisor.Client
	program *desired.Program
	name    string // the instance's name in supervisord
	config  string

	storedProgress string // the record that was last loaded or swapped
	ownsConfigFile bool   // the file that getStatus last read belongs to the attempt
}

func (b *programBackend) startAttempt(ctx context.Context, attemptID string) error {
	if _, err := b.getStatus(ctx, attemptID); err != nil {
		return err
	}
	// The logs are deleted first, so that they contain only this attempt's output.
	if err := b.client.RemoveProgram(ctx, b.name); err != nil {
		return err
	}
	if err := b.client.DeleteLogs(ctx, b.name); err != nil {
		return err
	}
	return b.client.ApplyProgram(ctx, b.name, supervisor.ConfigFile{Comment: programspec.FormatRunComment(attemptID), Config: b.config})
}

func (b *programBackend) getStatus(ctx context.Context, attemptID string) (attemptStatus, error) {
	comment, exists, err := b.client.ReadComment(ctx, b.name)
	if err != nil {
		return attemptStatus{}, err
	}
	liveAttemptID, startedByRun := programspec.ParseRunComment(comment)
	b.ownsConfigFile = startedByRun && liveAttemptID == attemptID
	switch {
	case exists && !startedByRun:
		return attemptStatus{}, fmt.Errorf("the controller manages program %s on this host, so %w", b.name, errManagedElsewhere)
	case !b.ownsConfigFile:
		return attemptStatus{result: newExternalStop("removed by another client")}, nil
	}
	process, err := b.client.GetProcess(ctx, b.name)
	status := attemptStatus{exists: process.Started, started: process.Started, active: process.State.IsActive()}
	switch {
	case !process.Started:
		status.result = newFailure("supervisord has stopped, or was restarted")
	case process.State == supervisor.StateStopped || process.State == supervisor.StateStopping:
		status.result = newExternalStop("stopped by another client")
	case status.active:
	case process.State != supervisor.StateExited:
		status.result = newFailure("spawn error: " + process.SpawnError)
	case process.ExitCode < 0:
		status.result = newFailure("terminated by a signal")
	case !b.isSuccessCode(process.ExitCode):
		status.result = attemptResult{exitCode: max(process.ExitCode, 1), failureReason: fmt.Sprintf("exit code %d", process.ExitCode)}
	}
	return status, err
}

func (b *programBackend) isSuccessCode(exitCode int) bool {
	if len(b.program.ExitCodes) == 0 {
		return exitCode == 0
	}
	return slices.Contains(b.program.ExitCodes, exitCode)
}

func (b *programBackend) listStreams(ctx context.Context) ([]logStream, error) {
	if !b.ownsConfigFile {
		return nil, nil
	}
	files, err := b.client.ListLogs(ctx, b.name)
	var streams []logStream
	for _, streamName := range supervisor.StreamNames {
		stream := logStream{name: streamName}
		for _, file := range files {
			if file.Stream != streamName {
				continue
			}
			readRange := func(ctx context.Context, offset int64, limit int) ([]byte, error) {
				data, err := b.client.ReadLog(ctx, file, offset, limit)
				return data, mapRotationError(err, supervisor.ErrLogRotated)
			}
			stream.files = append(stream.files, logFile{id: file.Inode, size: file.Size, readRange: readRange})
		}
		stream.truncated = len(stream.files) > cmp.Or(b.program.LogBackups, supervisor.DefaultLogBackups)
		streams = append(streams, stream)
	}
	return streams, mapRotationError(err, supervisor.ErrLogRotated)
}

func (b *programBackend) stopAttempt(ctx context.Context) error {
	return b.client.StopProgram(ctx, b.name)
}

// cleanUpAttempt deletes the configuration file, which contains secrets. The logs of a program without parameters remain until its next attempt.
func (b *programBackend) cleanUpAttempt(ctx context.Context) error {
	isInstance := b.name != b.program.Name
	if !isInstance && !b.ownsConfigFile {
		return nil
	}
	if err := b.client.RemoveProgram(ctx, b.name); err != nil || !isInstance {
		return err
	}
	return b.client.DeleteLogs(ctx, b.name)
}

func (b *programBackend) listAbandonedInstances(ctx context.Context) (instances []backend, err error) {
	prefix := b.program.Name + instanceSeparator
	names, err := b.client.ListStaleRecords(ctx, prefix, abandonedAfter)
	for _, name := range names {
		if _, isInstance := parseInstanceID(name, prefix); isInstance {
			instances = append(instances, &programBackend{client: b.client, program: b.program, name: name})
		}
	}
	return instances, err
}

// progressFile is the content of a program's .note file. Progress is stored on the host, so that a program needs no server.
type progressFile struct {
	Format         int `json:"format"`
	progressRecord     // embedded because its JSON keys are stored at the top level
}

func (b *programBackend) loadProgress(ctx context.Context) (*progressRecord, error) {
	text, err := b.client.ReadRecord(ctx, b.name)
	if err != nil {
		return nil, err
	}
	b.storedProgress = text
	if text == "" {
		return nil, nil
	}
	var file progressFile
	err = json.Unmarshal([]byte(text), &file)
	if file.Format > progressFormat {
		err = store.ErrNewerFormat
	}
	if err != nil {
		return nil, fmt.Errorf("read the .note file of program %s on the host: %w", b.name, err)
	}
	return &file.progressRecord, nil
}

func (b *programBackend) swapProgress(ctx context.Context, next *progressRecord) error {
	var text []byte
	if next != nil {
		text, _ = json.Marshal(progressFile{Format: progressFormat, progressRecord: *next}) // plain data always marshals
	}
	err := b.client.SwapRecord(ctx, b.name, b.storedProgress, string(text))
	if errors.Is(err, supervisor.ErrConflict) {
		return errClaimLost
	}
	if err == nil {
		b.storedProgress = string(text)
	}
	return err
}
