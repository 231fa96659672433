//go:build bench

package bench_test

import (
	"cmp"
	"errors"
	"fmt"
)

// baselineClient sends the fewest requests that perform each task safely; the tables label these requests the
// floor. It is given the server's version and state, reads no configuration, compares nothing and writes no
// ownership markers.
type baselineClient struct {
	api     *apiClient
	objects objectMix
	version int
}

func newBaselineClient(benchmark airflowBenchmark) (baselineClient, error) {
	b := baselineClient{objects: benchmark.objects, version: benchmark.version}
	serverURL := benchmark.endpoint.url
	concurrency := benchmark.endpoint.network.airflowConcurrency
	err := b.checkVersion(serverURL)
	if err != nil {
		return b, err
	}
	if b.version == 2 && b.objects != tenMix {
		b.api, err = logInWithForm(serverURL, concurrency)
	} else {
		b.api, err = logIn(serverURL, b.version, concurrency)
	}
	return b, err
}

func (b baselineClient) listAllKinds() error {
	paths := []string{"/pools", "/variables", "/dags"}
	if b.objects.connectionCount > 0 {
		paths = append(paths, "/connections")
	}
	return b.callConcurrently(b.readRecord, func() error {
		return b.api.runConcurrently(len(paths), func(i int) error { return b.listCollection(paths[i]) })
	})
}

// poolPageCounts is the number of concurrent pool pages after the first, by Airflow version.
var poolPageCounts = map[int]int{2: 4, 3: 3}

// listCollection reads the first page, and then the other pages concurrently.
func (b baselineClient) listCollection(path string) error {
	formatPagePath := func(offset, limit int) string { return fmt.Sprintf("%s?limit=%d&offset=%d", path, limit, offset) }
	pageSize := 100
	firstPageSize := pageSize
	if path == "/pools" {
		firstPageSize = 10 // pools are slow to list, and a few concurrent pages of equal size are fastest
	}
	var firstPage struct {
		TotalCount int `json:"total_entries"`
	}
	err := b.api.fetchJSON("GET", formatPagePath(0, firstPageSize), "", &firstPage)
	remainingCount := firstPage.TotalCount - firstPageSize
	if err != nil || remainingCount <= 0 {
		return err
	}
	if path == "/pools" {
		pageSize = min(pageSize, (remainingCount-1)/poolPageCounts[b.version]+1)
	}
	return b.api.runConcurrently((remainingCount-1)/pageSize+1, func(i int) error {
		return b.api.sendRequest("GET", formatPagePath(firstPageSize+i*pageSize, pageSize), "")
	})
}

// getOptionalObject reads path, and ignores status 404.
func (b baselineClient) getOptionalObject(path string) error {
	if err := b.api.sendRequest("GET", path, ""); !errors.Is(err, errNotFound) {
		return err
	}
	return nil
}

func (b baselineClient) callConcurrently(calls ...func() error) error {
	return b.api.runConcurrently(len(calls), func(i int) error { return calls[i]() })
}

func (b baselineClient) readObjects() error {
	if err := b.listAllKinds(); err != nil || b.version > 2 {
		return err
	}
	// Airflow 2's listing of connections omits the field extra.
	return getEachObject(b.api, b.objects.describeConnections())
}

func (b baselineClient) createObjects() error {
	// The audit log shows whether an operator paused a DAG.
	readPauseEvents := func() error {
		return b.api.sendRequest("GET", "/eventLogs?included_events=patch_dag&order_by=-event_log_id", "")
	}
	// Only a DAG's task list shows whether a pool that it needs is missing.
	return cmp.Or(b.listAllKinds(), b.callConcurrently(readPauseEvents, b.listHolds, b.readTasks), b.writeUnderLock(b.writeObjects))
}

func (b baselineClient) writeObjects() (err error) {
	for _, objects := range b.objects.listCollections() {
		if b.version > 2 && !objects.hasSecrets {
			err = cmp.Or(err, b.sendBulkRequest("create", objects, objects.bodyFormat))
		} else {
			err = cmp.Or(err, createEachObject(b.api, objects))
		}
	}
	return cmp.Or(err, unpauseEachDAG(b.api, b.objects.dagCount))
}

// resendPasswords is a no-op apply. It writes each connection again, because passwords are write-only.
func (b baselineClient) resendPasswords() error {
	connections := b.objects.describeConnections()
	updateConnection := func(i int) error {
		return b.api.sendRequest("PATCH", connections.formatObjectPath(i), fmt.Sprintf(connections.bodyFormat, i))
	}
	if err := b.readObjects(); err != nil || connections.count == 0 {
		return err
	}
	return b.writeUnderLock(func() error { return b.api.runConcurrently(connections.count, updateConnection) })
}

func (b baselineClient) readTasks() error {
	return b.api.runConcurrently(b.objects.dagCount, func(i int) error {
		return b.getOptionalObject(fmt.Sprintf("/dags/"+dagIDFormat+"/tasks", i))
	})
}

func (b baselineClient) pruneObjects() error {
	// Only a DAG's task list shows whether the DAG uses a pool.
	err := cmp.Or(b.listAllKinds(), b.readTasks())
	collections := b.objects.listCollections()
	return cmp.Or(err, b.writeUnderLock(func() error {
		return b.api.runConcurrently(len(collections), func(i int) error { return b.deleteCollection(collections[i]) })
	}))
}

func (b baselineClient) deleteCollection(objects collection) error {
	if err := b.rereadBeforeDelete(objects); err != nil {
		return err
	}
	if b.version > 2 {
		return b.sendBulkRequest("delete", objects, `"`+objects.nameFormat+`"`)
	}
	return b.api.runConcurrently(objects.count, func(i int) error { return b.api.sendRequest("DELETE", objects.formatObjectPath(i), "") })
}

func (b baselineClient) sendBulkRequest(action string, objects collection, entityFormat string) error {
	if objects.count == 0 {
		return nil
	}
	body := fmt.Sprintf(`{"actions": [{"action": %q, "entities": [%s]}]}`, action, formatJSONMembers(objects.count, entityFormat))
	return b.api.sendRequest("PATCH", objects.path, body)
}

func getEachObject(client *apiClient, objects collection) error {
	return client.runConcurrently(objects.count, func(i int) error { return client.sendRequest("GET", objects.formatObjectPath(i), "") })
}

func createEachObject(client *apiClient, objects collection) error {
	return client.runConcurrently(objects.count, func(i int) error {
		return client.sendRequest("POST", objects.path, fmt.Sprintf(objects.bodyFormat, i))
	})
}

// unpauseEachDAG avoids the batch endpoint, which matches substrings and omits the DAG IDs from the audit log.
func unpauseEachDAG(client *apiClient, dagCount int) error {
	return client.runConcurrently(dagCount, func(i int) error {
		return client.sendRequest("PATCH", fmt.Sprintf("/dags/"+dagIDFormat+"?update_mask=is_paused", i), `{"is_paused": false}`)
	})
}
