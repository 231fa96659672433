//go:build live

package nomad_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/test/harness"
)

// sweepJob changes the fields of one block of a job, one at a time.
type sweepJob struct {
	id   string
	path []string // the names of the fields from the job to the block
	base *api.Job
	// storedBase is the job that Nomad stores for base.
	storedBase *api.Job
	changes    []fieldChange
}

// fieldChange is a job that differs from the base job in one field.
type fieldChange struct {
	field   string // as TYPE.FIELD
	isBlock bool
	job     *api.Job
	stored  *api.Job
}

// TestEveryJobFieldIsApplied changes each field of api.Job and then changes it back. After each apply, the stored job must
// equal the one that Nomad stores, in another namespace, for the registration request that `nomad job run` sends.
func TestEveryJobFieldIsApplied(t *testing.T) {
	f := newFixture(t, harness.AcquireNomad(t))
	f.Setenv("NOMAD_ADDR", f.agent.URL)
	referenceNamespace := f.createNamespace()
	fieldNames := map[string]bool{}
	jobs := listSweepJobs(nil, reflect.TypeFor[api.Job](), fieldNames)
	forEachJob(jobs, func(job *sweepJob) { f.findFieldChanges(job, referenceNamespace) })
	jobs = slices.DeleteFunc(jobs, func(job *sweepJob) bool { return len(job.changes) == 0 })

	changeCount := 0
	for _, job := range jobs {
		changeCount += len(job.changes)
		for _, change := range job.changes {
			delete(fieldNames, change.field)
		}
	}
	t.Logf("%d changes in %d blocks", changeCount, len(jobs))
	if diff := cmp.Diff(slices.Sorted(slices.Values(unsweptFields)), slices.Sorted(maps.Keys(fieldNames))); diff != "" {
		t.Errorf("fields for which Nomad stored no change (-expected +actual):\n%s", diff)
	}

	f.applySweepJobs(jobs, func(job *sweepJob) fieldChange {
		return fieldChange{field: "creation", job: job.base, stored: job.storedBase}
	})
	for round := 0; len(jobs) > 0; round++ {
		f.applySweepJobs(jobs, func(job *sweepJob) fieldChange { return job.changes[round] })
		f.applySweepJobs(jobs, func(job *sweepJob) fieldChange {
			change := job.changes[round]
			return fieldChange{field: change.field + " restored", isBlock: change.isBlock, job: job.base, stored: job.storedBase}
		})
		jobs = slices.DeleteFunc(jobs, func(job *sweepJob) bool { return len(job.changes) == round+1 })
	}
}

func forEachJob(jobs []*sweepJob, run func(*sweepJob)) {
	var group errgroup.Group
	group.SetLimit(16)
	for _, job := range jobs {
		group.Go(func() error {
			run(job)
			return nil
		})
	}
	_ = group.Wait() // no goroutine returns an error
}

// getBlockType returns the struct type of a field that holds one or more blocks, or nil.
func getBlockType(fieldType reflect.Type) reflect.Type {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, fieldType.Kind()) {
		fieldType = fieldType.Elem()
	}
	if fieldType.Kind() != reflect.Struct {
		return nil
	}
	return fieldType
}

// listSweepJobs returns a job for the block at path and for each block below it, and adds their fields to fieldNames.
// A type is visited at each of its paths, because Nomad compares it with different code in different parents.
func listSweepJobs(path []string, blockType reflect.Type, fieldNames map[string]bool) []*sweepJob {
	if slices.Contains(skippedPaths, strings.Join(path, ".")) {
		return nil
	}
	id := strings.ToLower(strings.Join(append([]string{"job"}, path...), "-"))
	jobs := []*sweepJob{{id: id, path: path}}
	for field := range blockType.Fields() {
		name := blockType.Name() + "." + field.Name
		if slices.Contains(skippedFields, name) {
			continue
		}
		fieldNames[name] = true
		if childType := getBlockType(field.Type); childType != nil {
			jobs = append(jobs, listSweepJobs(append(slices.Clone(path), field.Name), childType, fieldNames)...)
		}
	}
	return jobs
}

// buildJob returns the base job, with field changed to the value that has candidateIndex. It returns nil if there is no such value.
func (s *sweepJob) buildJob(field *reflect.StructField, candidateIndex int) *api.Job {
	// A job with a secret is compared on every read, so a difference that remains after an apply leaves it out of sync.
	job := &api.Job{ID: &s.id, Meta: map[string]string{"token": "typed-secret"}}
	block := reflect.ValueOf(job).Elem()
	decodeSample(minimalJob, block)
	for i, name := range s.path {
		if patch, ok := jobPatches[strings.Join(s.path[:i+1], ".")]; ok {
			decodeSample(patch, reflect.ValueOf(job).Elem())
			block = findBlock(job, s.path[:i])
		}
		if child := block.FieldByName(name); child.IsZero() {
			addSampleBlock(block.Type().Name()+"."+name, child)
		}
		block = findBlock(job, s.path[:i+1])
	}
	if field != nil && !setCandidateValue(block.Type().Name()+"."+field.Name, block.FieldByIndex(field.Index), candidateIndex) {
		return nil
	}
	return job
}

// findBlock returns the first block at path.
func findBlock(job *api.Job, path []string) reflect.Value {
	block := reflect.ValueOf(job).Elem()
	for _, name := range path {
		switch block = block.FieldByName(name); block.Kind() {
		case reflect.Slice:
			block = block.Index(0)
		case reflect.Map:
			block = block.MapIndex(block.MapKeys()[0])
		default:
		}
		block = reflect.Indirect(block)
	}
	return block
}

func decodeSample(text string, target reflect.Value) {
	if err := json.Unmarshal([]byte(text), target.Addr().Interface()); err != nil {
		panic(fmt.Sprintf("decode sample %s: %v", text, err))
	}
}

func addSampleBlock(fieldName string, target reflect.Value) {
	sample := "{}"
	for _, key := range []string{getBlockType(target.Type()).Name(), fieldName} {
		if text, ok := sampleBlocks[key]; ok {
			sample = text
		}
	}
	switch target.Kind() {
	case reflect.Slice:
		sample = "[" + sample + "]"
	case reflect.Map:
		sample = `{"data": ` + sample + "}"
	default:
	}
	decodeSample(sample, target)
}

// setCandidateValue returns false if the field has no value with that index.
func setCandidateValue(fieldName string, target reflect.Value, index int) bool {
	if getBlockType(target.Type()) != nil {
		switch {
		case index > 0:
			return false
		case target.IsZero():
			addSampleBlock(fieldName, target)
		default:
			target.SetZero()
		}
		return true
	}
	valueType := target.Type()
	if valueType.Kind() == reflect.Pointer {
		valueType = valueType.Elem()
	}
	candidates, ok := sampleValues[fieldName]
	if !ok {
		candidates = sampleValuesByType[valueType.String()]
	}
	if candidates == nil && valueType.Kind() == reflect.String {
		candidates = sampleValuesByType["string"]
	}
	if index >= len(candidates) {
		return false
	}
	decodeSample(candidates[index], target)
	return true
}

// findFieldChanges sets the changes of job: for each field, the first candidate value that Nomad accepts and stores.
func (f *fixture) findFieldChanges(job *sweepJob, referenceNamespace string) {
	register := func(spec *api.Job) (*api.Job, error) {
		if _, _, err := f.nomad.Jobs().Register(spec, &api.WriteOptions{Namespace: referenceNamespace}); err != nil {
			return nil, err
		}
		storedJob, _, err := f.nomad.Jobs().Info(job.id, &api.QueryOptions{Namespace: referenceNamespace})
		return storedJob, err
	}
	var err error
	job.base = job.buildJob(nil, 0)
	job.storedBase, err = register(job.base)
	if err != nil {
		f.t.Errorf("%s is rejected: %s", job.id, strings.Join(strings.Fields(err.Error()), " "))
		return
	}
	blockType := findBlock(job.base, job.path).Type()
	for field := range blockType.Fields() {
		name := blockType.Name() + "." + field.Name
		for index := 0; !isSkippedChange(job.path, name); index++ {
			changedJob := job.buildJob(&field, index)
			if changedJob == nil {
				break
			}
			if storedJob, err := register(changedJob); err == nil && diffStoredJobs(job.storedBase, storedJob) != "" {
				job.changes = append(job.changes, fieldChange{field: name, isBlock: getBlockType(field.Type) != nil, job: changedJob, stored: storedJob})
				break
			}
		}
	}
}

// diffStoredJobs ignores the fields that depend on a job's namespace and history.
func diffStoredJobs(expected, actual *api.Job) string {
	return cmp.Diff(expected, actual, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(api.Job{}, "Namespace", "Status", "Stable", "Version", "SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex"),
		cmpopts.IgnoreFields(api.ScalingPolicy{}, "ID", "Namespace", "Target", "CreateIndex", "ModifyIndex"))
}

// applySweepJobs applies one change for each job, and asserts that the plan names the field and that Nomad stores it.
func (f *fixture) applySweepJobs(jobs []*sweepJob, selectChange func(*sweepJob) fieldChange) {
	f.Helper()
	declarations := "jobs:\n"
	for _, job := range jobs {
		text, err := json.Marshal(selectChange(job).job)
		f.requireNoError(err)
		declarations += fmt.Sprintf("  %s: {spec: %s}\n", job.id, text)
	}
	f.WriteFile("state.yaml", declarations)
	result := f.Run("--once", "--wait", "0", "-o", "json", "-f", "state.yaml")
	var report reconcile.Report
	f.requireNoError(json.Unmarshal([]byte(result.Stdout), &report))
	assertEqual(f, "objects in the report", len(report.Changes), len(jobs))
	forEachJob(jobs, func(job *sweepJob) {
		change := selectChange(job)
		reportedChange, _ := report.Find(resource.KindJob.ID(job.id))
		actual, _, err := f.nomad.Jobs().Info(job.id, f.queryOptions())
		if diff := diffStoredJobs(change.stored, actual); err != nil || diff != "" || reportedChange.State != reconcile.StateInSync {
			f.t.Errorf("%s in %s was not applied: error %v, state %s (%s), stored job (-expected +actual):\n%s", change.field, job.id, err, reportedChange.State, reportedChange.Reason, diff)
		}
		for _, diff := range reportedChange.Diffs {
			// An empty block has no field to name. Directly in a job or a group, a scaling block would hide its change.
			mayBeUnnamed := change.isBlock && strings.Contains(diff.Field, ".")
			if diff.New != nil && strings.Contains(*diff.New, "does not name the field") && !mayBeUnnamed {
				f.t.Errorf("%s in %s is not named in the plan, which reports only %s", change.field, job.id, diff.Field)
			}
		}
	})
}
