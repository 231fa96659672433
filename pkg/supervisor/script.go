package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// outputDelimiter separates a script's output from any preceding output of a login shell.
const outputDelimiter = "--damper--\n"

// runScript runs script with args on the machine, and returns its stdout. script and args are sent through
// standard input, so that no secret appears in the process list.
func (c *Client) runScript(ctx context.Context, script string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	input := fmt.Sprintf("{\nset -eu -- %s\numask 077\nprintf %%s '%s'\n%s\n} </dev/null\n", quoteArguments(args), outputDelimiter, script)
	var stdout, stderr bytes.Buffer
	err := c.connection.runShell(ctx, strings.NewReader(input), &stdout, &stderr)
	errorOutput := strings.TrimSpace(stderr.String())
	if err != nil && errorOutput != "" && !errors.Is(err, ErrUnreachable) {
		return nil, errors.New(redactMessage(errorOutput))
	}
	_, output, found := bytes.Cut(stdout.Bytes(), []byte(outputDelimiter))
	if err == nil && !found {
		err = errors.New("the account cannot run /bin/sh")
	}
	return output, err
}

// runReadScript runs script in the state directory. If the directory does not exist, the output is empty.
func (c *Client) runReadScript(ctx context.Context, script string, args ...string) ([]byte, error) {
	return c.runScript(ctx, fmt.Sprintf("[ -e %[1]s ] || exit 0\ncd %[1]s\n%s", textutil.QuoteShellArgument(c.stateDirectory), script), args...)
}

// runWriteScript runs script in the state directory, which it creates if necessary, under an
// exclusive lock. A lock that one holder keeps for 30 s is assumed to be stale after a crash. Waiters poll slowly,
// because each poll starts two processes, and the concurrent instances of a program can be many.
// The script can call `write_file PATH CONTENT`, which replaces a file atomically.
func (c *Client) runWriteScript(ctx context.Context, script string, args ...string) ([]byte, error) {
	if c.config.ReadOnly {
		return nil, ErrReadOnly
	}
	return c.runScript(ctx, fmt.Sprintf(`mkdir -p %[1]s; cd %[1]s; chmod 700 .
		delay=0.05; attempts=0; previous_holder=
		until mkdir lock 2>/dev/null; do
			for holder in lock/*; do :; done
			[ "$holder" = "$previous_holder" ] || { previous_holder=$holder; attempts=0; }
			[ $((attempts += 1)) -lt 120 ] || { rm -f lock/*; mkdir -p lock; break; }
			sleep "$delay"; delay=0.25
		done
		trap 'rm -rf lock' EXIT; trap 'exit 1' HUP INT TERM PIPE
		: >"lock/$$"
		write_file() { printf %%s "$2" >new; mv -f new "$1"; }
		%s`, textutil.QuoteShellArgument(c.stateDirectory), script), args...)
}

// redactMessage truncates an error message from supervisord at the position where the message quotes a program's
// start script, which contains secrets.
func redactMessage(message string) string {
	message, _, _ = strings.Cut(message, "\n")
	message, _, _ = strings.Cut(message, scriptVariable)
	return message
}

func quoteArguments(args []string) string {
	quotedArgs := make([]string, len(args))
	for i, arg := range args {
		quotedArgs[i] = textutil.QuoteShellArgument(arg)
	}
	return strings.Join(quotedArgs, " ")
}
