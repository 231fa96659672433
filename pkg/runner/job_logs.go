package runner

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
)

// logFileNamePattern matches TASK.STREAM.ROTATION_INDEX.
var logFileNamePattern = regexp.MustCompile(`^(.+)\.(stdout|stderr)\.(\d+)$`)

func (b *jobBackend) listStreams(ctx context.Context) (streams []logStream, err error) {
	for _, allocation := range b.allocations {
		if len(allocation.TaskStates) == 0 {
			continue // the node has not received the allocation yet
		}
		files, listErr := b.definition.client.ListLogFiles(ctx, allocation)
		if errors.Is(listErr, nomad.ErrNotFound) && allocation.ClientStatus != api.AllocClientStatusComplete {
			continue // the allocation directory does not exist, or does not exist yet
		}
		err = cmp.Or(err, listErr)
		streams = append(streams, b.groupFilesByStream(allocation, files)...)
	}
	return streams, err
}

func (b *jobBackend) groupFilesByStream(allocation *api.AllocationListStub, files []api.AllocFileInfo) []logStream {
	slices.SortStableFunc(files, func(a, b api.AllocFileInfo) int { return parseRotationIndex(a) - parseRotationIndex(b) })
	var streams []logStream
	for _, file := range files {
		match := logFileNamePattern.FindStringSubmatch(file.Name)
		if match == nil {
			continue
		}
		source := formatShortID(allocation) + "/" + match[1]
		streamName := match[2]
		i := slices.IndexFunc(streams, func(stream logStream) bool { return stream.source == source && stream.name == streamName })
		if i < 0 {
			i = len(streams)
			isMainTask := slices.Contains(listMainTasks(b.definition.runJob.Job, allocation), match[1])
			streams = append(streams, logStream{source: source, name: streamName, truncated: parseRotationIndex(file) > 0, isAuxiliary: !isMainTask})
		}
		readRange := func(ctx context.Context, offset int64, limit int) ([]byte, error) {
			data, err := b.definition.client.ReadLogFile(ctx, allocation, file.Name, offset, limit)
			return data, mapRotationError(err, nomad.ErrNotFound)
		}
		streams[i].files = append(streams[i].files, logFile{id: match[3], size: file.Size, readRange: readRange})
	}
	return streams
}

// parseRotationIndex returns the numeric suffix of file's name, or 0 if there is none.
func parseRotationIndex(file api.AllocFileInfo) int {
	_, suffix, _ := strings.CutLast(file.Name, ".")
	index, _ := strconv.Atoi(suffix)
	return index
}
