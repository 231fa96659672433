package airflow

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	maxTracebackLineCount  = 8
	maxTracebackLineLength = 300
)

// ImportError is the failure of the last parse of a DAG file.
type ImportError struct {
	// ID stays the same until a parse of the file succeeds.
	ID int `json:"import_error_id"`
	// File is absolute on Airflow 2, and relative to its bundle on Airflow 3.
	File string `json:"filename"`
	// Traceback may contain secrets. Use Summarize for output.
	Traceback string `json:"stack_trace"`
}

// FileName returns the last element of File.
func (e ImportError) FileName() string { return path.Base(e.File) }

// ListImportErrors returns the import errors that the account is permitted to read.
//
// It cannot use listAll: Airflow 3.0 and 3.1 apply offset, limit and total_entries to the
// pairs of an error and a DAG of its file, and then return each error of the page once.
func (c *Client) ListImportErrors(ctx context.Context) ([]ImportError, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return nil, err
	}
	pages := newPathPaginator[ImportError]("/importErrors", url.Values{}, "import_errors", nil)
	var importErrors []ImportError
	seenIDs := map[int]bool{}
	for offset := 0; offset <= maxRowCount; {
		current, err := pages.readPage(ctx, server, pageRange{offset: offset, limit: pageSize})
		if err != nil {
			return nil, fmt.Errorf("list import errors: %w", err)
		}
		stride := pageSize // a page without a new error has only additional DAGs of one file
		for _, importError := range current.rows {
			if !seenIDs[importError.ID] {
				seenIDs[importError.ID] = true
				importErrors = append(importErrors, importError)
				stride = len(current.rows)
			}
		}
		offset += stride
		if len(current.rows) == 0 || offset >= current.totalCount {
			return importErrors, nil
		}
	}
	return nil, fmt.Errorf("list import errors: total_entries exceeds the limit of %d rows", maxRowCount)
}

// Summarize returns the first line of the exception's message, and the last lines of the traceback. It omits
// the quoted source code, and redacts knownSecrets and any text that matches a credential pattern.
func (e ImportError) Summarize(knownSecrets []secret.Text) (message string, lastLines []string) {
	traceback := secret.Redact(e.Traceback, knownSecrets...)
	for _, span := range slices.Backward(secret.FindSpans(traceback)) {
		traceback = traceback[:span.Start] + secret.Redacted + traceback[span.End:]
	}
	isInFrame := false
	for line := range strings.Lines(traceback) {
		line = fmt.Sprintf("%.*s", maxTracebackLineLength, strings.TrimRight(line, " \r\n"))
		switch {
		case line == "", isInFrame && strings.HasPrefix(line, "    "):
			continue
		case strings.HasPrefix(line, `  File "`):
			isInFrame = true
		case isInFrame || message == "":
			isInFrame = false
			message = line
		}
		lastLines = append(lastLines, line)
	}
	return message, lastLines[max(0, len(lastLines)-maxTracebackLineCount):]
}
