package schedule

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func mustParseWindow(t *testing.T, from, until, zone string) Window {
	t.Helper()
	window := Window{Until: make([]Cron, 1)}
	for _, err := range []error{window.From.UnmarshalText([]byte(from)), window.Until[0].UnmarshalText([]byte(until)), window.Timezone.UnmarshalText([]byte(zone))} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return window
}

func TestIsOpen(t *testing.T) {
	nightlyWindow := mustParseWindow(t, "0 19 * * *", "0 7 * * *", "Europe/Berlin")
	opensAtClockChange := mustParseWindow(t, "30 2 * * *", "0 5 * * *", "Europe/Berlin")
	closesAtClockChange := mustParseWindow(t, "0 1 * * *", "30 2 * * *", "Europe/Berlin")
	weekendWindow := mustParseWindow(t, "0 0 * * SAT", "0 0 * * mon", "utc")
	dayOrWeekday := mustParseWindow(t, "0 0 13 * 5", "0 12 * * *", "UTC")
	steppedWeekdays := mustParseWindow(t, "0 0 * * fri-tue/2", "0 12 * * *", "UTC")
	for _, testCase := range []struct {
		name         string
		window       Window
		instant      string
		expectedOpen bool
	}{
		{"just before opening", nightlyWindow, "2027-01-04T17:59:59.9Z", false},
		{"at opening", nightlyWindow, "2027-01-04T18:00:00Z", true},
		{"past midnight", nightlyWindow, "2027-01-05T01:00:00Z", true},
		{"at closing", nightlyWindow, "2027-01-05T06:00:00Z", false},
		{"in daylight saving time", nightlyWindow, "2027-07-01T17:00:00Z", true},
		{"before a clock change that skips the opening", opensAtClockChange, "2027-03-28T00:59:59Z", false},
		{"after a clock change that skips the opening", opensAtClockChange, "2027-03-28T01:00:00Z", true},
		{"stays open while the hour repeats", opensAtClockChange, "2027-10-31T01:10:00Z", true},
		{"stays closed while the hour repeats", closesAtClockChange, "2027-10-31T01:10:00Z", false},
		{"Sunday", weekendWindow, "2027-01-03T23:00:00Z", true},
		{"Monday", weekendWindow, "2027-01-04T00:00:00Z", false},
		{"a Friday that is not the 13th", dayOrWeekday, "2027-01-01T01:00:00Z", true},
		{"a step past Sunday skips Monday", steppedWeekdays, "2027-01-04T01:00:00Z", false},
		{"a step past Sunday matches Tuesday", steppedWeekdays, "2027-01-05T01:00:00Z", true},
	} {
		instant, err := time.Parse(time.RFC3339, testCase.instant)
		if err != nil {
			t.Fatal(err)
		}
		if actual := testCase.window.IsOpen(instant); actual != testCase.expectedOpen {
			t.Errorf("%s: IsOpen(%s) = %t, expected %t", testCase.name, testCase.instant, actual, testCase.expectedOpen)
		}
	}
}

func TestIsOpenIsConstantUntilNextTransition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	expressions := []string{"0 19 * * *", "30 2 * * *", "0 3 * * 0", "*/20 1-3 * * *", "15 2 * * *", "@daily"}
	zones := []string{"UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/New_York"}
	days := []string{"2027-03-27", "2027-10-30", "2027-04-03", "2027-11-06"}
	for range 200 {
		window := mustParseWindow(t, expressions[random.IntN(len(expressions))], expressions[random.IntN(len(expressions))], zones[random.IntN(len(zones))])
		day, _ := time.Parse(time.DateOnly, days[random.IntN(len(days))])
		instant := day.Add(time.Duration(random.IntN(48*60)) * time.Minute)
		transition := window.NextWindowTransition(instant)
		if !transition.After(instant) {
			t.Fatalf("%s: NextWindowTransition(%s) = %s, expected a later time", window, instant, transition)
		}
		for probe := transition.Add(-time.Second); probe.After(instant); probe = probe.Add(-17 * time.Minute) {
			if window.IsOpen(probe) != window.IsOpen(instant) {
				t.Fatalf("%s changes at %s, between %s and its next transition %s", window, probe, instant, transition)
			}
		}
	}
}

func TestInvalidCronAndZoneAreRejected(t *testing.T) {
	for text, expected := range map[string]string{
		"19:00":            "expected a cron",
		"@every 5m":        "expected a cron",
		"0 24-6 * * *":     "expected a cron",
		"0 0 30 2 *":       "matches no existing date",
		"TZ=UTC 0 0 * * *": "`timezone`",
	} {
		if err := new(Cron).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error = %v, expected %q", text, err, expected)
		}
	}
	for _, name := range []string{"Local", "Berlin"} {
		if new(Zone).UnmarshalText([]byte(name)) == nil {
			t.Errorf("zone %q was accepted", name)
		}
	}
}
