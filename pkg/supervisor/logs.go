package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// StreamNames lists the output streams of a program.
var StreamNames = []string{"stdout", "stderr"}

// ErrLogRotated means that log files were renamed during the call. The caller should call ListLogs again.
var ErrLogRotated = errors.New("the log was rotated during the read")

// LogFile is one file of a program's output.
type LogFile struct {
	Stream string
	Inode  string // stable when rotation renames the file
	Size   int64

	name          string
	rotationCount int
}

// ListLogs lists the log files of program, oldest first within each stream.
func (c *Client) ListLogs(ctx context.Context, program string) ([]LogFile, error) {
	encodedName := encodeName(program)
	output, err := c.runReadScript(ctx, `unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE
		before=$(ls -i "$1".std* 2>/dev/null || :)
		ls -lni "$1".std* 2>/dev/null || :
		[ "$before" = "$(ls -i "$1".std* 2>/dev/null || :)" ] || echo rotated`, encodedName)
	if err != nil {
		return nil, fmt.Errorf("list the logs of %s: %w", program, err)
	}
	var files []LogFile
	for line := range strings.Lines(string(output)) {
		const inodeColumn, sizeColumn = 0, 5
		columns := strings.Fields(line)
		if len(columns) <= sizeColumn {
			return nil, ErrLogRotated
		}
		fileName := columns[len(columns)-1]
		stream, suffix, isRotated := strings.Cut(strings.TrimPrefix(fileName, encodedName+"."), ".")
		rotationCount, err := strconv.Atoi(suffix)
		if isRotated && err != nil || !slices.Contains(StreamNames, stream) {
			continue // the file of another program with the same name prefix
		}
		size, err := strconv.ParseInt(columns[sizeColumn], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("list the logs of %s: ls printed no size for %s", program, fileName)
		}
		files = append(files, LogFile{Stream: stream, Inode: columns[inodeColumn], Size: size, name: fileName, rotationCount: rotationCount})
	}
	slices.SortFunc(files, func(a, b LogFile) int { return cmp.Compare(b.rotationCount, a.rotationCount) })
	return files, nil
}

// ReadLog returns up to limit bytes of file from offset, or ErrLogRotated if file was renamed after ListLogs.
func (c *Client) ReadLog(ctx context.Context, file LogFile, offset int64, limit int) ([]byte, error) {
	// Rotation never restores a name, so checking the inode after the read is sufficient.
	output, err := c.runReadScript(ctx, `tail -c "+$2" "$1" 2>/dev/null | head -c "$3"
		printf '\n%s' "$(ls -i "$1" 2>/dev/null || :)"`, file.name, strconv.FormatInt(offset+1, 10), strconv.Itoa(limit))
	if err != nil {
		return nil, fmt.Errorf("read %s/%s: %w", c.stateDirectory, file.name, err)
	}
	data, listing, found := bytes.CutLast(output, []byte("\n"))
	if !found || !slices.Equal(strings.Fields(string(listing)), []string{file.Inode, file.name}) {
		return nil, ErrLogRotated
	}
	return data, nil
}

// TailStderr returns the last complete lines of program's stderr, up to 4 KiB.
func (c *Client) TailStderr(ctx context.Context, program string) (string, error) {
	const maxBytes = 4 << 10
	output, err := c.runReadScript(ctx, `[ ! -e "$1.stderr" ] || tail -c "$2" "$1.stderr"`, encodeName(program), strconv.Itoa(maxBytes))
	if len(output) == maxBytes {
		_, output, _ = bytes.Cut(output, []byte("\n"))
	}
	return string(output), err
}

// DeleteLogs deletes the log files of program, which must not be loaded in supervisord.
func (c *Client) DeleteLogs(ctx context.Context, program string) error {
	files, err := c.ListLogs(ctx, program)
	if len(files) == 0 {
		return err
	}
	fileNames := make([]string, len(files))
	for i, file := range files {
		fileNames[i] = file.name
	}
	_, err = c.runWriteScript(ctx, `rm -f "$@"`, fileNames...)
	return err
}
