package jobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/secret"
)

func newFieldDiff(name, oldValue, newValue string) *api.FieldDiff {
	diffType := diffEdited
	if oldValue == "" {
		diffType = diffAdded
	} else if newValue == "" {
		diffType = diffDeleted
	}
	return &api.FieldDiff{Type: diffType, Name: name, Old: oldValue, New: newValue}
}

func newObjectDiff(diffType, name string, fields ...*api.FieldDiff) *api.ObjectDiff {
	return &api.ObjectDiff{Type: diffType, Name: name, Fields: fields}
}

// collectEdits returns the formatted edits of a job whose only group has a spurious scaling diff and task.
func collectEdits(collector editCollector, task *api.TaskDiff, desiredSpreads ...*api.Spread) []string {
	groupDiff := &api.TaskGroupDiff{Type: diffEdited, Name: "g", Objects: []*api.ObjectDiff{newObjectDiff(diffEdited, "Scaling")}, Tasks: []*api.TaskDiff{task}}
	live := jobspec.Canonicalize(&api.Job{TaskGroups: []*api.TaskGroup{{Name: new("g")}}})
	jobDiff := &api.JobDiff{Type: diffEdited, TaskGroups: []*api.TaskGroupDiff{groupDiff}}
	collector.addJobDiff(jobDiff, &api.Job{TaskGroups: live.TaskGroups, Spreads: desiredSpreads}, live)
	var lines []string
	for _, e := range collector.edits {
		lines = append(lines, fmt.Sprintf("%s: %s > %s", e.path, e.oldValue, e.newValue))
	}
	return lines
}

func TestEditsMaskSensitiveValues(t *testing.T) {
	collector := editCollector{
		secrets:      secret.New("hunter22"),
		secretKeys:   []string{"args"},
		placeholders: map[string][]string{"UNSET": {"1000001"}, "args": {"--key=1000001"}},
	}
	actual := collectEdits(collector, &api.TaskDiff{
		Type: diffEdited,
		Name: "t",
		Fields: []*api.FieldDiff{
			newFieldDiff("Env[MODE]", "a", "b"),
			newFieldDiff("Env[DB_PASS]", "a", "b"),
			newFieldDiff("Env[UNSET]", "live", "1000001"),
			newFieldDiff("Env[EMPTY]", "", ""),
			newFieldDiff("KillTimeout", "5000000000", "30000000000"),
			newFieldDiff("Meta[note]", "was hunter22", "x"),
			{Type: "None", Name: "User"},
		},
		Objects: []*api.ObjectDiff{
			newObjectDiff(diffEdited, "Config",
				newFieldDiff("image", "a:1", "a:2"),
				newFieldDiff("args[1]", "--key=live", "--key=1000001"),
				newFieldDiff("args[2]", "an old secret", ""),
				newFieldDiff("auth[0][password]", "", "p"),
				newFieldDiff("url", "", "https://u:p@example.com")),
			newObjectDiff(diffAdded, "Template",
				newFieldDiff("DestPath", "", "local/a"),
				newFieldDiff("EmbeddedTmpl", "", "text"),
				newFieldDiff("Envvars", "", "false")),
		},
	})
	const taskPath = "group[g].task[t]."
	expected := []string{
		taskPath + "env[MODE]: a > b",
		taskPath + "env[DB_PASS]: (old text) > (new text)",
		taskPath + `env[EMPTY]:  > ""`,
		taskPath + "kill_timeout: 5s > 30s",
		taskPath + "meta[note]: (secret) > (secret)",
		taskPath + "config.image: a:1 > a:2",
		taskPath + "config.args[2]: (secret) > ",
		taskPath + "config.auth[0][password]:  > (new text)",
		taskPath + "config.url:  > (new text)",
		taskPath + "template[local/a].dest_path:  > local/a",
		taskPath + "template[local/a].embedded_tmpl:  > (new text)",
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("edits (-expected +actual):\n%s", diff)
	}
}

func TestEditsCorrectNomadPlan(t *testing.T) {
	unchangedTask := &api.TaskDiff{Type: "None", Name: "t"}
	if actual := collectEdits(editCollector{}, unchangedTask); actual != nil {
		t.Errorf("unchanged scaling block: edits = %q, expected none", actual)
	}
	if actual := collectEdits(editCollector{}, unchangedTask, &api.Spread{Attribute: "${node.datacenter}"}); len(actual) != 2 {
		t.Errorf("new spread: edits = %q, expected its attribute and weight", actual)
	}
	if actual := collectEdits(editCollector{}, &api.TaskDiff{Type: diffEdited, Name: "t"}); len(actual) != 1 {
		t.Errorf("edited task without a changed field: edits = %q, expected one", actual)
	}
}

func TestEditsOfEmptyExposeBlock(t *testing.T) {
	newJob := func(expose *api.ConsulExposeConfig) *api.Job {
		connect := &api.ConsulConnect{SidecarService: &api.ConsulSidecarService{Proxy: &api.ConsulProxy{Expose: expose}}}
		return &api.Job{TaskGroups: []*api.TaskGroup{{Name: new("g"), Services: []*api.Service{{Name: "s", Connect: connect}}}}}
	}
	const exposePath = "group[g].service[s].connect.sidecar_service.proxy.expose"
	empty := &api.ConsulExposeConfig{}
	for name, test := range map[string]struct {
		live, desired *api.ConsulExposeConfig
		serviceFields []*api.FieldDiff
		expected      string
	}{
		"unchanged":           {live: empty, desired: empty},
		"added":               {desired: empty, expected: exposePath + ":  > {}"},
		"deleted":             {live: empty, expected: exposePath + ": {} > "},
		"other field changed": {empty, empty, []*api.FieldDiff{newFieldDiff("PortLabel", "a", "b")}, "group[g].service.port_label: a > b"},
	} {
		// Nomad 1.11.3 reports the block as added.
		object := newObjectDiff(diffAdded, "Expose")
		for _, parent := range []string{"ConsulProxy", "SidecarService", "ConsulConnect", "Service"} {
			object = &api.ObjectDiff{Type: diffEdited, Name: parent, Objects: []*api.ObjectDiff{object, newObjectDiff(diffNone, "Unchanged")}}
		}
		object.Fields = test.serviceFields
		groupDiff := &api.TaskGroupDiff{Type: diffEdited, Name: "g", Objects: []*api.ObjectDiff{object}}
		var collector editCollector
		collector.addJobDiff(&api.JobDiff{Type: diffEdited, TaskGroups: []*api.TaskGroupDiff{groupDiff}}, newJob(test.desired), jobspec.Canonicalize(newJob(test.live)))
		var lines []string
		for _, e := range collector.edits {
			lines = append(lines, fmt.Sprintf("%s: %s > %s", e.path, e.oldValue, e.newValue))
		}
		assertEqual(t, name, strings.Join(lines, "; "), test.expected)
	}
}

func TestEditsThatNomadDoesNotName(t *testing.T) {
	newJob := func() *api.Job {
		task := &api.Task{Name: "t", Config: map[string]any{"port": 1}}
		services := []*api.Service{{Name: "s", Tags: []string{"a", "b"}}}
		return &api.Job{Datacenters: []string{"a", "b"}, TaskGroups: []*api.TaskGroup{{Name: new("g"), Services: services, Tasks: []*api.Task{task}}}}
	}
	getTask := func(job *api.Job) *api.Task { return job.TaskGroups[0].Tasks[0] }
	for expected, modify := range map[string]func(*api.Job){
		"": func(job *api.Job) { slices.Reverse(job.Datacenters) },
		"group[g].service[s].tags: (live order) > (declared order)": func(job *api.Job) { slices.Reverse(job.TaskGroups[0].Services[0].Tags) },
		`group[g].task[t].config.port: 1 > "1"`:                     func(job *api.Job) { getTask(job).Config["port"] = "1" },
		"group[g].task[t].config.args:  > []":                       func(job *api.Job) { getTask(job).Config["args"] = []string{} },
		`meta[note]:  > ""`:                                         func(job *api.Job) { job.Meta = map[string]string{"note": ""} },
		"group[g].max_run_duration:  > 1h0m0s":                      func(job *api.Job) { job.TaskGroups[0].MaxRunDuration = new(time.Hour) },
		"group[g].task[t].csi_plugin_config.health_timeout:  > 30s; group[g].task[t].csi_plugin_config.id:  > (secret)": func(job *api.Job) {
			getTask(job).CSIPluginConfig = &api.TaskCSIPluginConfig{ID: "hunter22"}
		},
	} {
		desiredJob := newJob()
		modify(desiredJob)
		collector := editCollector{secrets: secret.New("hunter22")}
		collector.addJobDiff(&api.JobDiff{}, desiredJob, jobspec.Canonicalize(newJob()))
		var lines []string
		for _, e := range collector.edits {
			if !strings.HasSuffix(e.path, "_dir") {
				lines = append(lines, fmt.Sprintf("%s: %s > %s", e.path, e.oldValue, e.newValue))
			}
		}
		assertEqual(t, "edits", strings.Join(lines, "; "), expected)
	}
}
