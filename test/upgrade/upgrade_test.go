// Package upgrade_test runs the built binary on state that a released binary stored. testdata/README.md describes
// the fixtures and how to record a new format.
package upgrade_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const checksumFile = "SHA256SUMS"

var recordFormat = flag.String("record", "", "record fixtures with DAMPER_BINARY in this `directory` below testdata")

// A scenario is one stored state, and the behaviour that a later release must show on it.
type scenario struct {
	// airflowMajors lists the fake Airflow versions to run on. It is empty if the scenario uses no Airflow.
	airflowMajors  []int
	usesNomad      bool
	usesSupervisor bool
	// env holds the environment variables that the configuration needs.
	env map[string]string

	// record creates the state on empty servers, with the released binary.
	record func(*fixture)
	// verify runs the current binary on the loaded state.
	verify func(*fixture)
	// incidentalRecords lists the records that verify does not depend on. Another scenario must cover their type.
	incidentalRecords []string
	// ignoredMutation names a mutation that cannot change the behaviour in this scenario.
	ignoredMutation string
}

// scenarios maps a fixture directory's name to its scenario. The build tag "live" adds those that need Nomad or
// supervisord.
var scenarios = map[string]scenario{
	"account":        accountScenario,
	"alerts":         alertsScenario,
	"dag_files":      dagFilesScenario,
	"expired_freeze": expiredFreezeScenario,
	"holds":          holdsScenario,
	"markers":        markersScenario,
	"markers_hmac":   hmacMarkersScenario,
	"released_pause": releasedPauseScenario,
	"superseded":     supersededScenario,
}

// A testCase is a scenario in one format, on one Airflow version.
type testCase struct {
	scenario     scenario
	dir          string
	airflowMajor int // 0 without Airflow
}

// listCases returns the cases of all scenarios in formatDir, whether or not they are recorded there.
func listCases(formatDir string) []testCase {
	var cases []testCase
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		majors := scenarios[name].airflowMajors
		if len(majors) == 0 {
			majors = []int{0}
		}
		for _, major := range majors {
			cases = append(cases, testCase{scenario: scenarios[name], dir: filepath.Join(formatDir, name), airflowMajor: major})
		}
	}
	return cases
}

// listRecordedCases omits the scenarios that are newer than a format. TestFixturesMatchChecksums detects a deleted
// fixture.
func listRecordedCases(t *testing.T) []testCase {
	var cases []testCase
	for _, formatDir := range listFormatDirs(t) {
		for _, c := range listCases(formatDir) {
			if _, err := os.Stat(c.dir); err == nil {
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func listFormatDirs(t *testing.T) []string {
	dirs, err := filepath.Glob("testdata/format*")
	requireNoError(t, err)
	if len(dirs) == 0 {
		t.Fatal("no directory matches testdata/format*")
	}
	return dirs
}

// String returns the subtest name, such as format1/holds/airflow3.
func (c testCase) String() string {
	name := strings.TrimPrefix(filepath.ToSlash(c.dir), "testdata/")
	if c.airflowMajor == 0 {
		return name
	}
	return fmt.Sprintf("%s/airflow%d", name, c.airflowMajor)
}

func TestStoredStateSurvivesUpgrade(t *testing.T) {
	for _, c := range listRecordedCases(t) {
		t.Run(c.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, c)
			f.loadSnapshot(readSnapshot(t, c))
			c.scenario.verify(f)
		})
	}
}

// A released format never changes, so its fixtures must not be edited to make a test pass.
func TestFixturesMatchChecksums(t *testing.T) {
	for _, formatDir := range listFormatDirs(t) {
		expected := strings.Split(readFile(t, filepath.Join(formatDir, checksumFile)), "\n")
		actual := strings.Split(computeChecksums(t, formatDir), "\n")
		for _, line := range expected {
			if !slices.Contains(actual, line) {
				t.Errorf("%s: file is changed or missing: %s", formatDir, line)
			}
		}
		for _, line := range actual {
			if !slices.Contains(expected, line) {
				t.Errorf("%s: checksum is not in %s: %s", formatDir, checksumFile, line)
			}
		}
	}
}

// TestRecordFixtures is the fixture generator. It fails if the released binary returns an unexpected exit code.
func TestRecordFixtures(t *testing.T) {
	if *recordFormat == "" {
		t.Skip("-record is not set")
	}
	if os.Getenv("DAMPER_BINARY") == "" {
		t.Fatal("-record needs DAMPER_BINARY, the path of the released binary")
	}
	formatDir := filepath.Join("testdata", *recordFormat)
	for _, c := range listCases(formatDir) {
		t.Run(c.String(), func(t *testing.T) {
			f := newFixture(t, c)
			c.scenario.record(f)
			writeSnapshot(t, c, f.captureSnapshot())
		})
	}
	writeFiles(t, formatDir, map[string]string{checksumFile: computeChecksums(t, formatDir)})
}

// computeChecksums returns the output of sha256sum for the fixtures in formatDir.
func computeChecksums(t *testing.T, formatDir string) string {
	files := readFiles(t, formatDir)
	delete(files, checksumFile)
	delete(files, "README.md")
	var checksums strings.Builder
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256([]byte(files[name])), name)
	}
	return checksums.String()
}
