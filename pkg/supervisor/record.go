package supervisor

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// ReadRecord returns the content of program's .note file, or "" if the file does not exist.
func (c *Client) ReadRecord(ctx context.Context, program string) (string, error) {
	output, err := c.runReadScript(ctx, `[ ! -e "$1.note" ] || cat "$1.note"`, encodeName(program))
	return string(output), err
}

// SwapRecord writes newText, a single line, to program's .note file, or deletes the file if newText is empty.
// It returns ErrConflict if the file contains neither oldText nor newText.
func (c *Client) SwapRecord(ctx context.Context, program, oldText, newText string) error {
	output, err := c.runWriteScript(ctx, `case $(cat "$1.note" 2>/dev/null || :) in
			"$2" | "$3") if [ -n "$3" ]; then write_file "$1.note" "$3"; else rm -f "$1.note"; fi ;;
			*) echo conflict ;;
		esac`, encodeName(program), oldText, newText)
	if len(output) > 0 {
		return ErrConflict
	}
	return err
}

// ListStaleRecords returns the programs whose names begin with prefix, and whose .note file is older than maxAge by the host's clock.
func (c *Client) ListStaleRecords(ctx context.Context, prefix string, maxAge time.Duration) (programs []string, err error) {
	// find fails for a file that another process has just deleted.
	output, err := c.runReadScript(ctx, `find . -name "$1*.note" -mmin "+$2" 2>/dev/null || :`, encodeName(prefix), strconv.Itoa(int(maxAge.Minutes())))
	for path := range strings.FieldsSeq(string(output)) {
		programs = append(programs, decodeName(strings.TrimSuffix(strings.TrimPrefix(path, "./"), ".note")))
	}
	return programs, err
}
