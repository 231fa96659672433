package nomad

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const logDirectory = "alloc/logs"

// ListLogFiles lists an allocation's logs, named TASK.STREAM.NUMBER. Unlike an offset in the
// logs endpoint, a file name and offset stay valid when log rotation deletes older files.
func (c *Client) ListLogFiles(ctx context.Context, alloc *api.AllocationListStub) ([]api.AllocFileInfo, error) {
	options := newQueryOptions(ctx, alloc.Namespace)
	options.Params = map[string]string{"path": logDirectory}
	var files []api.AllocFileInfo
	_, err := c.api.Raw().Query("/v1/client/fs/ls/"+url.PathEscape(alloc.ID), &files, options)
	return files, c.wrapFileError(ctx, "list the logs of allocation "+alloc.ID, alloc, err)
}

// ReadLogFile returns up to limit bytes of the log file name, starting at offset, or ErrNotFound.
func (c *Client) ReadLogFile(ctx context.Context, alloc *api.AllocationListStub, name string, offset int64, limit int) ([]byte, error) {
	options := newQueryOptions(ctx, alloc.Namespace)
	options.Params = map[string]string{"path": logDirectory + "/" + name, "offset": strconv.FormatInt(offset, 10), "limit": strconv.Itoa(limit)}
	var data []byte
	body, err := c.api.Raw().Response("/v1/client/fs/readat/"+url.PathEscape(alloc.ID), options)
	if err == nil {
		defer body.Close()
		data, err = io.ReadAll(body)
	}
	return data, c.wrapFileError(ctx, "read log "+name, alloc, err)
}

func (c *Client) wrapFileError(ctx context.Context, action string, alloc *api.AllocationListStub, err error) error {
	err = c.wrapError(ctx, operation{action, alloc.Namespace, `"read-fs"`}, err)
	if responseErr, ok := errors.AsType[*ResponseError](err); ok && strings.Contains(responseErr.Message, "no such file") {
		return ErrNotFound
	}
	return err
}
