package review_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/faultproxy"
)

func (f *fixture) expectOutput(expectedCode int, command string, expected, unexpected []string) {
	f.t.Helper()
	f.proxy.Reset()
	output := f.damper.ExpectExit(expectedCode, strings.Fields(command)...).Output()
	for _, text := range slices.Concat(expected, unexpected) {
		if strings.Contains(output, text) != slices.Contains(expected, text) {
			f.t.Errorf("damper %s: expected %q and none of %q, but the output is:\n%s", command, expected, unexpected, output)
		}
	}
}

func (f *fixture) assertPoolsNotListed() {
	f.t.Helper()
	isList := func(r faultproxy.Request) bool {
		return strings.HasSuffix(r.Path, "/pools") && r.Method == "GET" && !strings.Contains(r.Query, "pool_name_pattern")
	}
	if lists := f.proxy.Requests(isList); len(lists) > 0 {
		f.t.Errorf("requests = %v, expected no list of all pools", lists)
	}
}

func TestOnlyReadsSelectedObjects(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const header = "prune: true\n"
		f.writeConfig(header + "pools: {ml_a: 1, ml_b: 1, ml_c: 1, etl: 1}")
		f.expectOutput(0, "--once -f state", nil, nil)
		f.writeConfig(header + "pools: {ml_a: 2, ml_b: 1, ml_c: 1, ml_new: 1, etl: 2}")
		f.expectOutput(2, "diff -f state --only pool/ml_a", []string{"~ pool/ml_a"}, []string{"etl", "ml_new"})
		f.assertPoolsNotListed()
		f.expectOutput(0, "status -f state pool/ml_b", []string{"ml_b"}, []string{"ml_a"})
		f.assertPoolsNotListed()
		f.expectOutput(2, "diff -f state --only pool/ml_*", []string{"~ pool/ml_a", "+ pool/ml_new", "2 in sync"}, []string{"etl"})
		if len(f.proxy.Requests(faultproxy.Path("/api/v2/pools"))) > 0 { // Airflow 2 has no filter
			f.assertPoolsNotListed()
		}
		f.expectOutput(0, "--once -f state --only pool/ml_a", []string{"1 changed"}, nil)
		f.assertPoolsNotListed()

		// The mass-delete guard still counts the orphans that are not selected.
		f.writeConfig(header + "variables: {v: 1}")
		f.expectOutput(1, "--once -f state --only pool/ml_a", []string{"all 4 pools"}, nil)
		f.writeConfig(header + "pools: {ml_a: 2, ml_b: 1, etl: 1}")
		f.expectOutput(0, "--once -f state --only pool/ml_*", []string{"- pool/ml_c", "1 deleted"}, nil)
	})
}

func TestChangedSincePlansOnlyChangedDeclarations(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		repository := gittest.New(f.t)
		formatConfig := func(pools string) string {
			return fmt.Sprintf("owner: us\nprune: true\nvalues: {size: 1}\npools: {%s}\nvariables: {drifted: a, loaded: {file: value.txt}}\n", pools)
		}
		const pools = "a: 1, b: 1, c: 1, sized: '${values.size}'"
		base := repository.Commit(map[string]string{"state/main.yaml": formatConfig(pools), "state/value.txt": "one"})
		repository.Run("tag", "--annotate", "--message", "v1", "v1")
		stateFlag := " -f " + repository.Path("state")
		f.expectOutput(0, "--once"+stateFlag, nil, nil)
		f.airflow.editVariable("drifted", "b")

		repository.Commit(map[string]string{"state/main.yaml": "# a comment\n\n" + formatConfig(pools)})
		for _, ref := range []string{"HEAD~1", "HEAD^", "v1", base, base[:7]} {
			f.expectOutput(0, "diff --changed-since "+ref+stateFlag, []string{"No changes", base[:12], "drift elsewhere was skipped"}, []string{"drifted"})
		}

		changedConfig := strings.Replace(formatConfig("a: 2, c: 1, d: 1, sized: '${values.size}'"), "size: 1", "size: 3", 1)
		repository.WriteFiles(map[string]string{"state/main.yaml": changedConfig, "state/value.txt": "two"})
		changes := []string{"~ pool/a", "- pool/b", "+ pool/d", "~ pool/sized", "~ variable/loaded"}
		f.expectOutput(2, "diff --changed-since v1"+stateFlag, changes, []string{"drifted", "in sync"})
		f.assertPoolsNotListed()
		repository.Commit(nil)
		f.expectOutput(2, "diff --changed-since v1 -f state -o markdown --git "+repository.URL(), []string{"pool/a", "pool/b", "skipped"}, []string{"drifted"})

		repository.WriteFiles(map[string]string{"state/main.yaml": strings.Replace(changedConfig, "prune: true", "prune: false", 1)})
		f.expectOutput(2, "diff --changed-since HEAD"+stateFlag, []string{"drifted"}, []string{"skipped"})
		repository.WriteFiles(map[string]string{"new/main.yaml": formatConfig(pools), "new/value.txt": "one"})
		f.expectOutput(2, "diff --changed-since HEAD -f "+repository.Path("new"), []string{"does not load", "drifted"}, nil)
		f.expectOutput(1, "diff --changed-since absent"+stateFlag, []string{"--changed-since absent: the clone has no such"}, nil)
	})
}
