package upgrade_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

const (
	nomadRecordItem = "record"
	// shortIDLength is the length of the allocation ID prefix in a log cursor's key.
	shortIDLength = 8
)

// nomadAssignedFieldPattern matches the fields of a job record that hold a Raft index or a submit time.
var nomadAssignedFieldPattern = regexp.MustCompile(`("(?:created|submitted|agreed|index|previous)":)(\d+)`)

// nomadSnapshot is the content of nomad.json.
type nomadSnapshot struct {
	// Variables maps a path in the default namespace to its items.
	Variables map[string]map[string]string `json:"variables"`
	Jobs      map[string]storedJob         `json:"jobs,omitempty"`
}

type storedJob struct {
	// Versions holds api.Job values, oldest first. Fields that are null or empty are omitted.
	Versions []json.RawMessage `json:"versions"`
	// AllocationID is the short ID of the last version's allocation, if that version has an allocation.
	AllocationID string `json:"allocation_id,omitempty"`
}

func captureNomad(tb testing.TB, client *api.Client) nomadSnapshot {
	tb.Helper()
	s := nomadSnapshot{Variables: map[string]map[string]string{}, Jobs: map[string]storedJob{}}
	variables, _, err := client.Variables().List(nil)
	requireNoError(tb, err)
	for _, metadata := range variables {
		variable, _, err := client.Variables().Read(metadata.Path, nil)
		requireNoError(tb, err)
		s.Variables[variable.Path] = variable.Items
	}
	jobs, _, err := client.Jobs().List(nil)
	requireNoError(tb, err)
	for _, job := range jobs {
		versions, _, _, err := client.Jobs().Versions(job.ID, false, nil)
		requireNoError(tb, err)
		var snapshotJob storedJob
		for _, version := range slices.Backward(versions) {
			snapshotJob.Versions = append(snapshotJob.Versions, encodeJob(tb, version))
		}
		if allocation := findCurrentAllocation(tb, client, job.ID); allocation != nil {
			snapshotJob.AllocationID = allocation.ID[:shortIDLength]
		}
		s.Jobs[job.ID] = snapshotJob
	}
	return s
}

func encodeJob(tb testing.TB, job *api.Job) json.RawMessage {
	tb.Helper()
	jobJSON, err := json.Marshal(job)
	requireNoError(tb, err)
	return omitEmptyFields(tb, jobJSON)
}

// omitEmptyFields removes the fields whose value is null or "", which are more than half of a job's.
func omitEmptyFields(tb testing.TB, value json.RawMessage) json.RawMessage {
	tb.Helper()
	var err error
	switch value[0] {
	case '{':
		var fields map[string]json.RawMessage
		requireNoError(tb, json.Unmarshal(value, &fields))
		for name, field := range fields {
			fields[name] = omitEmptyFields(tb, field)
			if text := string(field); text == "null" || text == `""` {
				delete(fields, name)
			}
		}
		value, err = json.Marshal(fields)
	case '[':
		var elements []json.RawMessage
		requireNoError(tb, json.Unmarshal(value, &elements))
		for i, element := range elements {
			elements[i] = omitEmptyFields(tb, element)
		}
		value, err = json.Marshal(elements)
	}
	requireNoError(tb, err)
	return value
}

// loadNomad registers the stored jobs and writes the variables. Nomad assigns new indexes, submit times and allocation
// IDs, so it replaces their old values in the records.
func loadNomad(tb testing.TB, client *api.Client, s nomadSnapshot) {
	tb.Helper()
	newNumbers := map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(s.Jobs)) {
		maps.Copy(newNumbers, registerVersions(tb, client, s.Jobs[id].Versions))
	}
	var allocationIDPairs []string
	for id, job := range s.Jobs {
		if job.AllocationID != "" {
			allocationIDPairs = append(allocationIDPairs, job.AllocationID, waitForAllocation(tb, client, id).ID[:shortIDLength])
		}
		waitForDeployment(tb, client, id)
	}

	allocationIDReplacer := strings.NewReplacer(allocationIDPairs...)
	for path, items := range s.Variables {
		record := nomadAssignedFieldPattern.ReplaceAllStringFunc(items[nomadRecordItem], func(field string) string {
			match := nomadAssignedFieldPattern.FindStringSubmatch(field)
			if newNumber, ok := newNumbers[match[2]]; ok {
				return match[1] + newNumber
			}
			return field // its job has been garbage-collected
		})
		items[nomadRecordItem] = allocationIDReplacer.Replace(record)
		_, _, err := client.Variables().Create(&api.Variable{Path: path, Items: items}, nil)
		requireNoError(tb, err)
	}
}

// registerVersions registers each version of a job, and maps its stored index and submit time to the new values.
func registerVersions(tb testing.TB, client *api.Client, versions []json.RawMessage) map[string]string {
	tb.Helper()
	newNumbers := map[string]string{}
	for _, version := range versions {
		var snapshotJob api.Job
		requireNoError(tb, json.Unmarshal(version, &snapshotJob))
		if *snapshotJob.Type == api.JobTypeBatch {
			snapshotJob.Update = nil // Nomad returns an empty block, which it rejects on a batch job
		}
		_, _, err := client.Jobs().Register(&snapshotJob, nil)
		requireNoError(tb, err)
		registeredJob := fetchJob(tb, client, *snapshotJob.ID)
		newNumbers[fmt.Sprint(*snapshotJob.JobModifyIndex)] = fmt.Sprint(*registeredJob.JobModifyIndex)
		newNumbers[fmt.Sprint(*snapshotJob.SubmitTime)] = fmt.Sprint(*registeredJob.SubmitTime)
	}
	return newNumbers
}

func fetchJob(tb testing.TB, client *api.Client, id string) *api.Job {
	tb.Helper()
	job, _, err := client.Jobs().Info(id, nil)
	requireNoError(tb, err)
	return job
}

// findCurrentAllocation returns an allocation of the job's current version, or nil.
func findCurrentAllocation(tb testing.TB, client *api.Client, id string) *api.AllocationListStub {
	tb.Helper()
	version := *fetchJob(tb, client, id).Version
	allocations, _, err := client.Jobs().Allocations(id, false, nil)
	requireNoError(tb, err)
	for _, allocation := range allocations {
		if allocation.JobVersion == version && allocation.DesiredStatus == api.AllocDesiredStatusRun {
			return allocation
		}
	}
	return nil
}

// waitForAllocation waits until an allocation of the job's current version has started.
func waitForAllocation(tb testing.TB, client *api.Client, id string) *api.AllocationListStub {
	tb.Helper()
	var allocation *api.AllocationListStub
	harness.WaitUntil(tb, "an allocation of job "+id, func() bool {
		allocation = findCurrentAllocation(tb, client, id)
		return allocation != nil && allocation.ClientStatus != api.AllocClientStatusPending
	})
	return allocation
}

// waitForDeployment waits until the job's current version has been deployed, if it has a deployment.
func waitForDeployment(tb testing.TB, client *api.Client, id string) {
	tb.Helper()
	harness.WaitUntil(tb, "the deployment of job "+id, func() bool {
		deployment, _, err := client.Jobs().LatestDeployment(id, nil)
		requireNoError(tb, err)
		return deployment == nil || deployment.Status != api.DeploymentStatusRunning
	})
}
