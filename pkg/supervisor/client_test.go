package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func newTestClient(t *testing.T, config Config) *Client {
	t.Helper()
	client, err := Connect(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestReadOnlyClientRejectsWrites(t *testing.T) {
	directory := t.TempDir()
	client := newTestClient(t, Config{Directory: directory, ReadOnly: true})
	_, callErr := client.callMethod(t.Context(), "stopProcess", formatNameParam("p"))
	for method, err := range map[string]error{
		"ApplyProgram":    client.ApplyProgram(t.Context(), "p", ConfigFile{}),
		"WriteConfigFile": client.WriteConfigFile(t.Context(), "p", ConfigFile{}),
		"SwapRecord":      client.SwapRecord(t.Context(), "p", "", "x"),
		"callMethod":      callErr,
	} {
		if !errors.Is(err, ErrReadOnly) {
			t.Errorf("%s: error = %v, expected ErrReadOnly", method, err)
		}
	}
	if inventory, err := client.GetInventory(t.Context()); err != nil || inventory.DaemonRunning {
		t.Errorf("GetInventory = %+v, %v; expected no running daemon", inventory, err)
	}
	if entries, _ := os.ReadDir(directory); len(entries) > 0 {
		t.Errorf("the read-only client created %v", entries)
	}
}

func TestLocalShellReceivesNoCredentials(t *testing.T) {
	t.Setenv("AIRFLOW_PASSWORD", "s3cr3t")
	t.Setenv("PROD_PASSWORD", "s3cr3t")
	t.Setenv("TZ", "Europe/Paris")
	client := newTestClient(t, Config{Directory: t.TempDir()})
	output, err := client.runScript(t.Context(), `printf %s "${AIRFLOW_PASSWORD-}${PROD_PASSWORD-}$TZ"`)
	if err != nil || string(output) != "Europe/Paris" {
		t.Errorf("output = %q, %v; expected only the value of TZ", output, err)
	}
}

func TestSwapRecordIsCompareAndSwap(t *testing.T) {
	client := newTestClient(t, Config{Directory: t.TempDir()})
	for _, step := range []struct {
		oldText, newText string
		expectedErr      error
	}{{"", `{"a":"*"}`, nil}, {"", "b", ErrConflict}, {"*", "b", ErrConflict}, {"", `{"a":"*"}`, nil}, {`{"a":"*"}`, "it's", nil}} {
		if err := client.SwapRecord(t.Context(), "p", step.oldText, step.newText); !errors.Is(err, step.expectedErr) {
			t.Errorf("SwapRecord(%q, %q) = %v, expected %v", step.oldText, step.newText, err, step.expectedErr)
		}
	}
	if actual, err := client.ReadRecord(t.Context(), "p"); actual != "it's" {
		t.Errorf("ReadRecord = %q, %v; expected the last value written", actual, err)
	}
}

func TestReadLogDetectsRotation(t *testing.T) {
	client := newTestClient(t, Config{Directory: t.TempDir()})
	_ = os.Mkdir(client.stateDirectory, 0o700)
	for _, name := range []string{"p.stdout", "p.stdout.2", "p.stdout.10", "p.stdout.stdout"} {
		if err := os.WriteFile(filepath.Join(client.stateDirectory, name), []byte(name+"\x00\xff\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files, err := client.ListLogs(t.Context(), "p")
	if err != nil || len(files) != 3 || files[0].name != "p.stdout.10" || files[2].Size != 11 {
		t.Fatalf("ListLogs = %+v, %v; expected 3 files, oldest first", files, err)
	}
	const expected = "stdout\x00\xff\n"
	if actual, err := client.ReadLog(t.Context(), files[2], 2, 100); string(actual) != expected {
		t.Errorf("ReadLog = %q, %v; expected %q", actual, err, expected)
	}
	_ = os.Rename(filepath.Join(client.stateDirectory, "p.stdout.2"), filepath.Join(client.stateDirectory, "p.stdout"))
	for _, file := range files[1:] {
		if data, err := client.ReadLog(t.Context(), file, 0, 100); !errors.Is(err, ErrLogRotated) {
			t.Errorf("ReadLog(%s) = %q, %v; expected ErrLogRotated", file.name, data, err)
		}
	}
}
