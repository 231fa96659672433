//go:build live

package deploy_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

// browser is a tab of headless Chromium, controlled through the DevTools protocol pipe.
type browser struct {
	t             *testing.T
	commands      *os.File
	responses     *bufio.Reader
	sessionID     string
	lastCommandID int
	// consoleErrors holds script errors, blocked loads and missing resources.
	consoleErrors []string
}

type jsonObject = map[string]any

func newBrowser(t *testing.T) *browser {
	t.Helper()
	childInput, commands, err := os.Pipe()
	requireNoError(t, err)
	responses, childOutput, err := os.Pipe()
	requireNoError(t, err)
	requireNoError(t, responses.SetReadDeadline(time.Now().Add(2*harness.DefaultTimeout)))
	// No hostname resolves, so the browser can reach only loopback.
	cmd := exec.Command(harness.FindProgram(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--remote-debugging-pipe", "--user-data-dir="+t.TempDir(), "--hide-scrollbars", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	cmd.ExtraFiles = []*os.File{childInput, childOutput}
	process := harness.Start(t, cmd)
	requireNoError(t, childInput.Close())
	requireNoError(t, childOutput.Close())
	t.Cleanup(func() {
		commands.Close() // terminates Chromium and its child processes
		process.Wait()
		responses.Close()
	})
	b := &browser{t: t, commands: commands, responses: bufio.NewReader(responses)}
	targetID := b.sendCommand("Target.createTarget", jsonObject{"url": "about:blank"}).TargetID
	b.sessionID = b.sendCommand("Target.attachToTarget", jsonObject{"targetId": targetID, "flatten": true}).SessionID
	b.sendCommand("Log.enable", jsonObject{})
	b.sendCommand("Runtime.enable", jsonObject{})
	b.sendCommand("Emulation.setDeviceMetricsOverride", jsonObject{"width": 1280, "height": 880, "deviceScaleFactor": 1, "mobile": false})
	return b
}

type commandResult struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
}

func (b *browser) sendCommand(method string, params jsonObject) commandResult {
	b.t.Helper()
	b.lastCommandID++
	command := jsonObject{"id": b.lastCommandID, "method": method, "params": params}
	if b.sessionID != "" {
		command["sessionId"] = b.sessionID
	}
	data, err := json.Marshal(command)
	requireNoError(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	requireNoError(b.t, err)
	for {
		data, err := b.responses.ReadBytes(0)
		requireNoError(b.t, err)
		var response struct {
			ID            int
			Method        string
			Params, Error json.RawMessage
			Result        commandResult
		}
		requireNoError(b.t, json.Unmarshal(bytes.TrimSuffix(data, []byte{0}), &response))
		switch {
		case response.Method == "Log.entryAdded", response.Method == "Runtime.exceptionThrown":
			b.consoleErrors = append(b.consoleErrors, string(response.Params))
		case response.Error != nil:
			b.t.Fatalf("%s: %s", method, response.Error)
		case response.ID == b.lastCommandID:
			return response.Result
		}
	}
}

func (b *browser) evaluateScript(expression string) string {
	b.t.Helper()
	return b.sendCommand("Runtime.evaluate", jsonObject{"expression": "String(" + expression + ")"}).Result.Value
}

// getText returns the visible text of the element that matches selector, with whitespace collapsed.
func (b *browser) getText(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(b.evaluateScript(`document.querySelector("`+selector+`")?.innerText`)), " ")
}

func (b *browser) waitForText(selector, text string) {
	b.t.Helper()
	harness.WaitUntil(b.t, selector+" to contain "+text, func() bool {
		return strings.Contains(b.getText(selector), text) && b.evaluateScript("document.readyState") == "complete"
	})
}
