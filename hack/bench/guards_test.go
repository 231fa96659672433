//go:build bench

package bench_test

import (
	"cmp"
	"errors"
	"fmt"
)

// This file has damper's safety reads, lock and record.

// checkVersion verifies that the server runs Airflow before the password is sent.
func (b baselineClient) checkVersion(serverURL string) error {
	anonymousClient := newAPIClient(serverURL, 1)
	defer anonymousClient.closeConnections()
	return anonymousClient.sendRequest("GET", fmt.Sprintf("/api/v%d/version", b.version-1), "")
}

const recordKey = "baseline_record"

func (b baselineClient) readRecord() error { return b.getOptionalObject("/variables/" + recordKey) }

// writeUnderLock surrounds writeObjects with the requests for the apply lock and the apply record.
func (b baselineClient) writeUnderLock(writeObjects func() error) error {
	body := fmt.Sprintf(`{"key": %q, "value": "1"}`, recordKey)
	writeRecord := func() error {
		if err := b.api.sendRequest("PATCH", "/variables/"+recordKey, body); !errors.Is(err, errNotFound) {
			return err
		}
		return b.api.sendRequest("POST", "/variables", body)
	}
	return errors.Join(
		b.api.sendRequest("POST", "/pools", `{"name": "baseline_lock", "slots": 1}`),
		b.readRecord(),
		writeRecord(),
		writeObjects(),
		writeRecord(),
		b.api.sendRequest("DELETE", "/pools/baseline_lock", ""),
	)
}

// listHolds is repeated before a revert, to detect a hold that was created just before the edit.
func (b baselineClient) listHolds() error {
	if b.version == 2 { // Airflow 2 has no filter on variable keys
		return b.listCollection("/variables")
	}
	return b.api.sendRequest("GET", "/variables?variable_key_pattern=damper.hold.", "")
}

// rereadBeforeDelete lists objects again. For pools it also lists the DAGs, to detect newly parsed DAGs.
func (b baselineClient) rereadBeforeDelete(objects collection) error {
	err := b.listCollection(objects.path)
	if objects.path == "/pools" {
		err = cmp.Or(err, b.listCollection("/dags"))
	}
	return err
}
