package dataloss_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/target"
)

var seedCount = flag.Int("seeds", 12, "the number of sequences that the property test generates for each Airflow version")

const (
	stepCount = 40
	// maxWritesBeforeKill exceeds the number of writes of most applies, so that a kill can follow any write.
	maxWritesBeforeKill = 9
)

// TestNoSequenceLosesValue runs random sequences of operations on kept objects. After every run of damper, each
// live value must be the last one that was written, unless its declared value was edited. An edit must be applied.
func TestNoSequenceLosesValue(t *testing.T) {
	for _, major := range []int{2, 3} {
		t.Run(fmt.Sprint("fake", major), func(t *testing.T) {
			t.Parallel()
			for seed := range *seedCount {
				t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { newSimulation(t, major, uint64(seed)).runSteps() })
			}
		})
	}
}

// simulation is a fake Airflow, a configuration, and the model of what the server must store.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	server fakeDatabase
	path   string
	env    map[string]string

	objects    []*keptObject
	layout     layout
	lastSerial int
	// remainingWrites is the number of writes that the server still accepts from the current run.
	remainingWrites atomic.Int64
}

func newSimulation(t *testing.T, major int, seed uint64) *simulation {
	s := &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, uint64(major))), server: fakeDatabase{airflowtest.New(t, major)},
		path: filepath.Join(t.TempDir(), "main.yaml"), lastSerial: 100,
		env: map[string]string{"AIRFLOW_USERNAME": "damper", "AIRFLOW_PASSWORD": "damper"},
	}
	s.env["AIRFLOW_URL"] = s.server.URL
	types := slices.Clone(valueTypes)
	if seed%2 == 0 {
		s.env["DAMPER_FINGERPRINT_KEY"] = "a-long-and-random-fingerprint-key"
		types = append(types, referenceType)
	}
	s.server.Intercept(s.rejectWritesAfterKill)
	for _, index := range s.random.Perm(len(types))[:3] {
		s.addObject(types[index])
	}
	return s
}

// rejectWritesAfterKill has the effect of a kill on the server: no later write of the run is stored.
func (s *simulation) rejectWritesAfterKill(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api/") && s.remainingWrites.Add(-1) < 0 {
		http.Error(w, `{"detail": "killed"}`, http.StatusUnprocessableEntity)
		return
	}
	next.ServeHTTP(w, r)
}

func (s *simulation) nextSerial() int {
	s.lastSerial++
	return s.lastSerial
}

// addObject declares an object that either is new, or exists with another value and must be adopted.
func (s *simulation) addObject(valueType valueType) {
	object := &keptObject{valueType: valueType, name: valueType.namePrefix, declared: s.nextSerial(), expected: absent, isUnrecorded: true}
	s.objects = append(s.objects, object)
	if s.random.IntN(2) == 0 {
		s.writeLiveValue(object)
		object.isAdopted = true
	}
}

func (s *simulation) runSteps() {
	operations := []func(*keptObject){
		s.reformat, s.reformat, s.editDeclaration, s.editDeclaration, s.writeAsTask, s.writeAsTask, s.writeInUI,
		s.renameWithSource, s.renameWithoutSource, s.removeAndRedeclare,
		func(*keptObject) { s.apply() },
		func(*keptObject) { s.applyUntilKilled() },
		func(*keptObject) { s.applyUntilKilled() },
		func(*keptObject) { s.loadPartialFile() },
		func(*keptObject) { s.loadPartialFile() },
	}
	for range stepCount {
		operations[s.random.IntN(len(operations))](s.objects[s.random.IntN(len(s.objects))])
	}
	s.apply()
}

func (s *simulation) reformat(object *keptObject) {
	s.t.Log("reformat ", object.formatID())
	object.variant = s.random.IntN(6)
	s.layout = layout{seed: s.random.Uint64(), hasFileLevelDrift: s.random.IntN(2) == 0, endsWithOwner: s.random.IntN(4) == 0}
}

func (s *simulation) editDeclaration(object *keptObject) {
	if object.isUnrecorded {
		s.apply() // before its first apply, an object has no declared value to differ from
	}
	object.declared = s.nextSerial()
	object.edit = editPending
	s.t.Logf("declare %s as %d", object.formatID(), object.declared)
}

func (s *simulation) writeLiveValue(object *keptObject) {
	object.expected = object.formatStored(s.nextSerial())
	s.server.writeField(s.findLivePath(object), object.expected)
}

func (s *simulation) writeInUI(object *keptObject) {
	s.writeLiveValue(object)
	if object.edit == editInterrupted {
		object.edit = editMayRepeat
	}
	s.t.Logf("set %s to %s", s.findLivePath(object), object.expected)
}

func (s *simulation) writeAsTask(object *keptObject) {
	s.writeInUI(object)
	if object.kind == "variable" {
		s.t.Log("erase its marker")
		s.server.writeField(s.findLivePath(object)+".description", "")
	}
}

// findLivePath returns the path of the object's live value. During a rename, that is the source's path until the target
// exists.
func (s *simulation) findLivePath(object *keptObject) string {
	if path := object.formatPath(object.name); object.previousName == "" || s.server.readField(path) != absent {
		return path
	}
	return object.formatPath(object.previousName)
}

func (s *simulation) startRename(object *keptObject) {
	s.apply()
	object.previousName = object.name
	object.name = fmt.Sprint(object.namePrefix, s.nextSerial())
	s.t.Logf("rename %s to %s", object.previousName, object.formatID())
}

func (s *simulation) renameWithSource(object *keptObject) {
	if object.kind != "variable" || object.isMasked && s.server.Major == 3 {
		s.renameWithoutSource(object)
		return
	}
	s.startRename(object)
	object.hasRenamedFrom = true
}

// renameWithoutSource expects the rename to be rejected unless the live value equals the declared value, and then
// restores the name.
func (s *simulation) renameWithoutSource(object *keptObject) {
	if object.kind == "pool" {
		s.removeAndRedeclare(object) // a new pool is created, because tasks may already reference it
		return
	}
	s.startRename(object)
	s.runDamper(s.formatConfig(), reconcile.Options{}, math.MaxInt)
	s.checkValues(false)
	if s.findLivePath(object) != object.formatPath(object.name) {
		object.name = object.previousName
	}
	object.previousName = ""
}

func (s *simulation) removeAndRedeclare(object *keptObject) {
	s.apply()
	s.t.Log("remove ", object.formatID())
	object.isRemoved = true
	s.runDamper(s.formatConfig(), reconcile.Options{}, math.MaxInt)
	object.isRemoved = false
	if s.server.readField(s.findLivePath(object)) == absent && object.expected == object.formatStored(object.declared) {
		object.expected = absent
		object.isUnrecorded = true
	}
	s.checkValues(false)
}

func (s *simulation) apply() {
	s.t.Log("apply")
	s.checkCompletedApply(s.runDamper(s.formatConfig(), reconcile.Options{}, math.MaxInt))
}

func (s *simulation) applyUntilKilled() {
	writeCount := s.random.IntN(maxWritesBeforeKill)
	s.t.Logf("apply, and kill after %d writes", writeCount)
	report := s.runDamper(s.formatConfig(), reconcile.Options{}, writeCount)
	if s.remainingWrites.Load() >= 0 {
		s.checkCompletedApply(report)
		return
	}
	s.server.expireApplyLock()
	s.checkValues(false)
}

// loadPartialFile runs the passes of a service that has read some prefixes of the file.
func (s *simulation) loadPartialFile() {
	if slices.ContainsFunc(s.objects, func(object *keptObject) bool { return object.isUnrecorded && !object.isAdopted }) {
		s.apply() // a service creates a new object immediately, from the partial file's content
	}
	config := s.formatConfig()
	for range 4 {
		length := s.random.IntN(len(config))
		if s.random.IntN(2) == 0 {
			length += strings.IndexByte(config[length:], '\n') + 1
		}
		s.t.Logf("load the partial file:\n%s", config[:length])
		s.runDamper(config[:length], reconcile.Options{IsService: true, ConfigUnstable: true, ConfigEdited: true}, math.MaxInt)
		s.checkValues(false)
	}
}

// runDamper returns nil if a partial file does not load.
func (s *simulation) runDamper(config string, options reconcile.Options, writeLimit int) *reconcile.Report {
	if err := os.WriteFile(s.path, []byte(config), 0o600); err != nil {
		s.t.Fatal(err)
	}
	state, err := loader.Read(loader.Input{Paths: []string{s.path}, Getenv: s.getEnv}).BuildState(loader.Selection{})
	if err != nil && options.ConfigUnstable {
		return nil
	}
	if err != nil {
		s.t.Fatalf("load the configuration: %v\n%s", err, config)
	}
	targetOptions := target.Options{Getenv: s.getEnv}
	options.FingerprintKey = targetOptions.FingerprintKey()
	options.AllowDeletes = len(s.objects)
	s.remainingWrites.Store(int64(writeLimit))
	report, err := target.New(state, targetOptions).Converge(s.t.Context(), options, 0, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	return report
}

// getEnv also resolves the references of referenceType: TOKEN_SERIAL_VARIANT has the same value for each variant.
func (s *simulation) getEnv(name string) string {
	var serial, variant int
	if _, err := fmt.Sscanf(name, "TOKEN_%d_%d", &serial, &variant); err == nil {
		return referenceType.formatStored(serial)
	}
	return s.env[name]
}

func (s *simulation) checkCompletedApply(report *reconcile.Report) {
	if len(report.Errors) > 0 {
		s.t.Fatalf("errors = %v, expected none", report.Errors)
	}
	for _, change := range report.Changes {
		if change.State != reconcile.StateInSync && change.State != reconcile.StateKept {
			s.t.Fatalf("change = %+v, expected in sync or kept", change)
		}
	}
	s.checkValues(true)
	for _, object := range s.objects {
		if object.previousName != "" && s.server.readField(object.formatPath(object.previousName)) != absent {
			s.t.Fatalf("%s still exists after its rename to %s", object.previousName, object.name)
		}
		object.previousName = ""
		object.hasRenamedFrom = false
		object.isUnrecorded = false
		object.isAdopted = false
		object.edit = editNone
	}
}

// checkValues compares the server with the model, and then updates the model with the edits that have been applied.
func (s *simulation) checkValues(isApplyComplete bool) {
	for _, object := range s.objects {
		path := s.findLivePath(object)
		declaredValue := object.formatStored(object.declared)
		allowedValues := []string{object.expected}
		isDue := object.edit == editPending || object.expected == absent
		switch {
		case isDue && isApplyComplete:
			allowedValues = []string{declaredValue}
		case isDue, object.edit == editMayRepeat:
			allowedValues = append(allowedValues, declaredValue)
		}
		actual := normalizeJSON(s.server.readField(path))
		if !slices.Contains(allowedValues, actual) {
			s.t.Fatalf("%s = %s, expected one of %q; the configuration is:\n%s", path, actual, allowedValues, s.formatConfig())
		}
		if actual != object.expected && object.edit != editNone {
			object.edit = editInterrupted
		}
		object.expected = actual
	}
}
