package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

func TestValuesOfWrongKindDoNotPanic(t *testing.T) {
	for format, cases := range map[string][]importertest.Case{
		"airflow-pools":       poolCases,
		"airflow-variables":   variableCases,
		"airflow-connections": connectionCases,
		"astro":               astroCases,
		"helm":                helmCases,
	} {
		importertest.RunKindMutations(t, format, cases)
	}
}

func BenchmarkConvert50000Variables(b *testing.B) {
	var export strings.Builder
	for i := range 25000 {
		fmt.Fprintf(&export, "\n  \"url_%d\": \"https://example.com/feed?day=%[1]d\",\n  \"limits_%[1]d\": {\"rows\": %[1]d, \"table\": \"orders\"},", i)
	}
	input := "{" + export.String() + `"last": 1}`
	for b.Loop() {
		if _, errs := importertest.Convert("airflow-variables", input, nil); errs != nil {
			b.Fatal(errs)
		}
	}
}

func TestUnknownFormatSuggestsClosestMatch(t *testing.T) {
	if _, errs := importertest.Convert("hlem", "", nil); !strings.Contains(errs.Error(), "did you mean `helm`?") {
		t.Errorf("error = %q, expected a suggestion of helm", errs)
	}
}

func TestNonUTF8InputIsRejected(t *testing.T) {
	if _, errs := importertest.Convert("airflow-variables", "a=gr\xf6\xdfe", nil); !strings.Contains(errs.Error(), "save it as UTF-8") {
		t.Errorf("error = %q, expected an encoding error", errs)
	}
}

func TestNodesKeepSourcePositions(t *testing.T) {
	result, _ := importertest.Convert("astro", "airflow:\n  pools:\n    - pool_name: etl\n      pool_slot: many\n", nil)
	if actual := result.Tree.Get("pools").Get("etl").Pos.String(); actual != "in:4:18" {
		t.Errorf("position of slots = %s, expected in:4:18", actual)
	}
}
