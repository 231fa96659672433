package airflow_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func parseVersion(t *testing.T, text string) airflow.Version {
	t.Helper()
	version, err := airflow.ParseVersion(text)
	requireNoError(t, err)
	return version
}

func TestCapabilitiesChangeAtExactReleases(t *testing.T) {
	acceptsSlots := func(slots int) func(airflow.Version) bool {
		return func(version airflow.Version) bool {
			return version.CheckPool(airflow.Pool{Name: "p", Slots: slots}) == nil
		}
	}
	masksKey := func(key string) func(airflow.Version) bool {
		return func(version airflow.Version) bool { return version.AuditMasksVariable(key) }
	}
	for name, test := range map[string]struct {
		predicate         func(airflow.Version) bool
		trueFor, falseFor string
	}{
		"slots -1":       {acceptsSlots(-1), "3.1.8 3.1.10 3.2.0", "2.11.2 3.0.6 3.1.6 3.1.7"},
		"slots 0":        {acceptsSlots(0), "2.10.0 3.1.6 3.1.8", "3.1.7 3.1.7+composer"},
		"/ in a pool":    {func(version airflow.Version) bool { return version.CheckPoolName("a/b") == nil }, "3.0.5", "2.11.2 3.0.4"},
		"/ in a key":     {func(version airflow.Version) bool { return version.CheckVariableKey("a/b") == nil }, "2.9.2 3.0.2", "3.0.0 3.0.1"},
		"http_proxy":     {masksKey("http_proxy"), "2.11.1 3.1.6", "2.11.0 3.0.6 3.1.5"},
		"aws_access_key": {masksKey("aws_access_key"), "3.1.8 3.1.8rc1", "2.11.2 3.1.5 3.1.7"},
		"sentry_dsn":     {masksKey("sentry_dsn"), "3.2.2", "3.2.1"},
		"any key":        {masksKey("vendor"), "3.3.0 3.4.0.dev0 3.10.0", "3.2.2"},
	} {
		for expected, releases := range map[bool]string{true: test.trueFor, false: test.falseFor} {
			for release := range strings.FieldsSeq(releases) {
				assertEqual(t, name+" on "+release, test.predicate(parseVersion(t, release)), expected)
			}
		}
	}
}

func TestLaterReleaseGetsNewestCapabilities(t *testing.T) {
	profiles := airflowtest.Profiles()
	newestProfile := profiles[len(profiles)-1]
	for _, release := range []string{"3.9.0", "4.0.0"} {
		server := airflowtest.NewWithProfile(t, newestProfile)
		server.SetVersion(release)
		version, err := server.Client().GetVersion(t.Context())
		requireNoError(t, err)
		if diff := cmp.Diff(parseVersion(t, newestProfile.Version).Capabilities, version.Capabilities, cmp.AllowUnexported(airflow.Capabilities{})); diff != "" {
			t.Errorf("capabilities of %s (-expected +actual):\n%s", release, diff)
		}
	}
}

func TestMasksKeyAgreesWithEachProfile(t *testing.T) {
	profiles := airflowtest.Profiles()
	newestProfile := profiles[len(profiles)-1]
	for _, profile := range profiles {
		version := parseVersion(t, profile.Version)
		for _, word := range slices.Concat(newestProfile.SensitiveWords, newestProfile.SensitiveNames) {
			expected := slices.Contains(profile.SensitiveWords, word) || slices.Contains(profile.SensitiveNames, word)
			assertEqual(t, version.String()+" masks "+word, version.MasksKey(word), expected)
		}
	}
}

func TestValueThatPythonCannotParseIsRejected(t *testing.T) {
	digits := strings.Repeat("1", 4301)
	for value, isRejected := range map[string]bool{
		digits: true, " -" + digits: true, digits + " apples": true, `{"n": [` + digits + `]}`: true, "[" + digits + ", unquoted": true,
		digits[1:]: false, digits + ".5": false, "0." + digits: false, digits + "e1": false, "0" + digits: false, "id " + digits: false, "1 " + digits: false,
		`"` + digits + `"`: false, `["\"` + digits + `"]`: false,
		strings.Repeat("[", 501): true, "[" + strings.Repeat("[],", 600) + "[]]": false,
	} {
		err := parseVersion(t, "3.1.8").CheckVariable(airflow.Variable{Key: "k", Value: newPlainText(value)})
		assertEqual(t, fmt.Sprintf("%.12s...%s is rejected", value, value[len(value)-12:]), errors.Is(err, airflow.ErrUnsupported), isRejected)
	}
	connection := airflow.Connection{ID: "c", Type: "http", Extra: new(newPlainText(`{"n": ` + digits + `}`))}
	assertError(t, parseVersion(t, "2.10.0").CheckConnection(connection), airflow.ErrUnsupported, "extra contains an integer")
}
