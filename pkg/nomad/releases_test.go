package nomad

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

// newReleaseClient returns a client of a server that parses the probes up to version, and responds to other requests with body.
func newReleaseClient(t *testing.T, version, body string) *Client {
	laterReleases := releases[1+slices.IndexFunc(releases, func(r release) bool { return r.version == version }):]
	return newTestClient(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		var request api.JobsParseRequest
		_ = json.NewDecoder(r.Body).Decode(&request) // other requests leave JobHCL empty
		if slices.ContainsFunc(laterReleases, func(laterRelease release) bool { return laterRelease.formatProbeJob() == request.JobHCL }) {
			http.Error(w, "input.hcl:3,1-17: Unsupported argument", http.StatusBadRequest)
			return
		}
		io.WriteString(w, body)
	})
}

func TestReleaseTableNamesAPIFields(t *testing.T) {
	fieldNames := map[string]bool{}
	var collectNames func(reflect.Type)
	collectNames = func(valueType reflect.Type) {
		switch valueType.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			collectNames(valueType.Elem())
		case reflect.Struct:
			for field := range valueType.Fields() {
				fieldNames[valueType.Name()+"."+field.Name] = true
				collectNames(field.Type)
			}
		default:
		}
	}
	collectNames(reflect.TypeFor[api.Job]())
	for _, r := range releases {
		for _, name := range r.jobFields {
			if !fieldNames[name] {
				t.Errorf("release %s lists %s, which is not a field below api.Job", r.version, name)
			}
		}
	}
}

func TestFieldOfLaterReleaseIsRejected(t *testing.T) {
	job := newTestJob()
	job.TaskGroups = []*api.TaskGroup{{MaxRunDuration: new(time.Hour), Tasks: []*api.Task{{Templates: []*api.Template{{Once: new(false)}}}}}}
	const expected = "job api sets TaskGroups[0].MaxRunDuration"
	if _, err := newReleaseClient(t, "1.11.1", "{}").RegisterJob(t.Context(), job, 0, nil); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("RegisterJob on 1.11.1 returned %v, expected %q", err, expected)
	}
	if _, err := newReleaseClient(t, "2.0.3", `{"JobModifyIndex": 7}`).RegisterJob(t.Context(), job, 0, nil); err != nil {
		t.Errorf("RegisterJob on 2.0.3 returned %v, expected nil", err)
	}
	job.TaskGroups[0].MaxRunDuration = nil
	if _, err := newReleaseClient(t, "1.8.0", `{"Diff": {}}`).PlanJob(t.Context(), job); err != nil {
		t.Errorf("PlanJob with only zero values of later fields returned %v, expected nil", err)
	}
}

func TestParsedFieldThatAPIPackageLacksIsRejected(t *testing.T) {
	const knownFields = `{"Later": null, "TaskGroups": [{"Later": [], "Volumes": {"v": {"Later": ""}}, "Tasks": [{"Config": {"any": [{"key": 1}]}, "Later": 0}]}]}`
	if _, err := newReleaseClient(t, "2.0.5", knownFields).ParseJob(t.Context(), "team", "job", ""); err != nil {
		t.Errorf("ParseJob with unset unknown fields returned %v, expected nil", err)
	}
	const expected = "field TaskGroups[0].Tasks[0].Later is newer"
	_, err := newReleaseClient(t, "2.0.5", strings.Replace(knownFields, `"Later": 0`, `"Later": 1`, 1)).ParseJob(t.Context(), "team", "job", "")
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("ParseJob returned %v, expected %q", err, expected)
	}
}

func TestSystemPlacementsByRelease(t *testing.T) {
	// Two nodes have an allocation, one is free, and one is exhausted.
	const failures = `"FailedTGAllocs": {"g": {"NodesExhausted": 1}}`
	for version, updates := range map[string]string{"1.10.3": `{"Place": 2, "Ignore": 2}`, "1.11.0": `{"Place": 3, "Ignore": 2}`} {
		client := newReleaseClient(t, version, `{"Diff": {}, "Annotations": {"DesiredTGUpdates": {"g": `+updates+`}}, `+failures+`}`)
		if counts, err := client.CountSystemPlacements(t.Context(), newTestJob()); err != nil || counts["g"] != 3 {
			t.Errorf("%s: counts = %v, %v; expected 3 for group g", version, counts, err)
		}
	}
}
