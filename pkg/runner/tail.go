package runner

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

const (
	chunkSize = 512 << 10
	// maxChunksPerPoll prevents a busy stream from delaying other streams and signal handling.
	maxChunksPerPoll = 8
	// checksumWindow is the number of bytes that logCursor.Checksum covers.
	checksumWindow = 64
)

var errLogRotated = errors.New("the log was rotated during the read")

// mapRotationError returns errLogRotated if err matches sentinel, the backend's error for a rotated log.
func mapRotationError(err, sentinel error) error {
	if errors.Is(err, sentinel) {
		return errLogRotated
	}
	return err
}

// logStream is the stdout or stderr of one process, stored in rotated files.
type logStream struct {
	source string    // ALLOCATION/TASK for a job; otherwise empty
	name   string    // "stdout" or "stderr"
	files  []logFile // oldest first
	// truncated is true if rotation may already have deleted the stream's first file.
	truncated bool
	// isAuxiliary is true for a prestart, poststart, poststop or sidecar task.
	isAuxiliary bool
}

type logFile struct {
	id        string // stable across rotation
	size      int64
	readRange func(ctx context.Context, offset int64, limit int) ([]byte, error)
}

// logCursor is a position in a logStream.
type logCursor struct {
	FileID string `json:"file"`
	Offset int64  `json:"offset"`
	// Checksum covers the bytes before Offset, because a new file can reuse the ID of a deleted file.
	Checksum uint32 `json:"check"`
}

// newCursorAfter returns the position after data, which was read from fileID at offset.
func newCursorAfter(fileID string, offset int64, data []byte) logCursor {
	return logCursor{
		FileID:   fileID,
		Offset:   offset + int64(len(data)),
		Checksum: crc32.ChecksumIEEE(data[max(0, len(data)-checksumWindow):]),
	}
}

// logTailer forwards one logStream.
type logTailer struct {
	writer          *lineWriter
	readCursor      logCursor
	committedCursor logCursor // the position after the last complete line that was forwarded
	hasBacklog      bool      // the last poll stopped at maxChunksPerPoll
}

func newLogTailer(writer *lineWriter, start logCursor) *logTailer {
	return &logTailer{writer: writer, readCursor: start, committedCursor: start}
}

func (t *logTailer) forwardNewData(ctx context.Context, stream logStream) error {
	if len(stream.files) == 0 {
		return nil
	}
	fileIndex := slices.IndexFunc(stream.files, func(file logFile) bool {
		return file.id == t.readCursor.FileID && file.size >= t.readCursor.Offset
	})
	if fileIndex < 0 {
		if t.readCursor.FileID != "" || stream.truncated {
			t.reportGap(stream)
		}
		fileIndex = 0
		t.readCursor = logCursor{FileID: stream.files[0].id}
	}
	for chunkCount := 0; chunkCount < maxChunksPerPoll; {
		file := stream.files[fileIndex]
		switch {
		case t.readCursor.Offset < file.size:
			if err := t.forwardChunk(ctx, stream, file); err != nil {
				return err
			}
			chunkCount++
		case fileIndex+1 < len(stream.files):
			fileIndex++
			t.readCursor = logCursor{FileID: stream.files[fileIndex].id}
		default:
			return nil
		}
	}
	t.hasBacklog = true
	return nil
}

func (t *logTailer) forwardChunk(ctx context.Context, stream logStream, file logFile) error {
	overlap := int(min(t.readCursor.Offset, checksumWindow))
	offset := t.readCursor.Offset - int64(overlap)
	data, err := file.readRange(ctx, offset, int(min(file.size-offset, chunkSize)))
	switch {
	case err != nil:
		return err
	case len(data) <= overlap:
		return fmt.Errorf("read %s log %s: the file is shorter than its listed size of %d bytes", stream.name, file.id, file.size)
	case newCursorAfter(file.id, offset, data[:overlap]) != t.readCursor:
		t.reportGap(stream)
		t.readCursor = logCursor{FileID: stream.files[0].id}
		return errLogRotated
	}
	if _, err := t.writer.Write(data[overlap:]); err != nil {
		return err
	}
	t.readCursor = newCursorAfter(file.id, offset, data)
	if end := len(data) - len(t.writer.partialLine); end > overlap {
		t.committedCursor = newCursorAfter(file.id, offset, data[:end])
	}
	return nil
}

func (t *logTailer) reportGap(stream logStream) {
	_ = t.writer.flush() // the next write returns the same error
	t.writer.output.logf("warning: log rotation deleted part of %s before it was read; retain more log files", stream.name)
}
