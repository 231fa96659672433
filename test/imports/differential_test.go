//go:build live

package imports_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/test/harness"
)

// An importCase is one line of a file. Airflow's own import and damper must store the same row for that line, unless
// isAmbiguous is set, in which case damper must warn at that line.
type importCase struct {
	line        string
	isAmbiguous bool
}

// An importFile has one object on each line, whose name replaces NAME.
type importFile struct {
	kind, name string
	minVersion int // the first major version of Airflow that imports this format
	cases      []importCase
}

func newCases(lineFormat string, unambiguousValues, ambiguousValues []string) []importCase {
	var cases []importCase
	for i, value := range slices.Concat(unambiguousValues, ambiguousValues) {
		cases = append(cases, importCase{line: strings.Replace(lineFormat, "VALUE", value, 1), isAmbiguous: i >= len(unambiguousValues)})
	}
	return cases
}

var importFiles = []importFile{
	{kind: "connections", name: "uris.env", cases: newCases("NAME=VALUE", []string{
		"http://h/?verify=false&timeout=30",
		"http://h?a=1.5&b=null&c=%22q%22&d=%5B1%2C2%5D&e=%7B%22f%22%3A1%7D&g=007&h=True&i=%201",
		"http://h/?a=&b&&c=1+2&c=3+4",
		"http://h/?a=1;b=2&url=http%3A%2F%2Fx",
		"http://https://u:p%40w@example.com:443/a/b?x=y",
		"postgresql://u:p@w@db:5432/a%20b",
		"POSTGRES://u@db/",
		"postgres://%2Fvar%2FRun/db",
		"postgres://u%3Ax:%C3%A9+%25@db",
		"mysql+pymysql://u:@db//absolute",
		"redis://:pw@[::1]:6379/0",
		"google-cloud-platform://?__extra__=%7B%22n%22%3A%221%22%7D&ignored=1",
		"aws://",
		"aws://key:secret@",
		"kafka://a,b",
	}, []string{
		"postgres://DB.Example.com/x", "google_cloud_platform://h", "http://h?url=http://x", "postgres://db/x ",
	})},
	{kind: "connections", name: "fields.yaml", cases: newCases("NAME: VALUE", []string{
		`{conn_type: postgres, host: DB, port: "5432", login: u, password: "p #w", schema: s}`,
		`{conn_type: http, extra: {a: 1, b: [true, null]}}`,
		`{conn_type: http, extra_dejson: {a: "1"}}`,
		`{conn_type: http, extra: '{"a": "no"}'}`,
		`{uri: "http://h?retries=3"}`,
		`"http://h?retries=3"`,
	}, []string{`{conn_type: http, extra: {verify: no}}`, `{conn_type: http, extra: {mode: 0644}}`})},
	{kind: "variables", name: "values.env", minVersion: 3, cases: slices.Concat(
		newCases("NAME=VALUE", []string{"a=b#c", `{"a": 1}`, "1.10", `a\nb`, "${HOME} $x", "größe 🚀", `it's "x"`}, []string{`"x y" # note`, "'x'", " x", "x ", "x # note"}),
		[]importCase{{"export NAME=x", true}, {"NAME =x", true}, {"  NAME=x", true}},
	)},
	{kind: "variables", name: "values.yaml", minVersion: 3, cases: newCases("NAME: VALUE",
		[]string{"text", `"010"`, "10", "true", "null", "{a: [1, b]}", "089", "y", "1.2.3"},
		[]string{"yes", "True", "010", "0x1F", "1_000", "1:30", "1.10", "1e3", "+1", ".5", "[a]", "{value: 1, unit: s}"},
	)},
}

// runCLIScript runs each command of Airflow's command line in its argument, in one process.
const runCLIScript = `
import json, sys
from airflow.cli.cli_parser import get_parser
for command in json.loads(sys.argv[1]):
    arguments = get_parser().parse_args(command)
    arguments.func(arguments)
`

func runCLICommands(t *testing.T, airflow *harness.Airflow, commands [][]string) {
	t.Helper()
	encodedJSON, err := json.Marshal(commands)
	if err != nil {
		t.Fatal(err)
	}
	airflow.RunPython("-c", runCLIScript, string(encodedJSON))
}

// takeRows deletes the variables and connections, and returns the user-defined rows by name, without their JSON
// formatting.
func takeRows(airflow *harness.Airflow) map[string]string {
	rowsByName := map[string]string{}
	for _, row := range airflow.ExecSQL(`with v as (delete from variable returning *), c as (delete from connection returning *)
		select key, val, '' from v where key not like 'damper.%'
		union all select conn_id, extra, concat(conn_type, '|', host, '|', port, '|', schema, '|', login, '|', password, '|') from c`) {
		var structure any
		if strings.IndexAny(row[1], "[{") == 0 && json.Unmarshal([]byte(row[1]), &structure) == nil {
			canonicalJSON, _ := json.Marshal(structure) // the value was just decoded
			row[1] = string(canonicalJSON)
		}
		rowsByName[row[0]] = row[2] + row[1]
	}
	return rowsByName
}

// applyIncludes applies the files, which are listed by format, checks that the next plan is empty, and returns damper's
// warnings.
func applyIncludes(damper *harness.Damper, formatByPath map[string]string) string {
	var includes []string
	for path, format := range formatByPath {
		includes = append(includes, fmt.Sprintf("{path: %s, format: %s}", path, format))
	}
	damper.WriteFile("state.yaml", "include: ["+strings.Join(includes, ", ")+"]")
	warnings := damper.ExpectExit(0, "-f", "state.yaml", "--once").Stderr
	damper.ExpectExit(0, "diff", "-f", "state.yaml")
	return warnings
}

func TestImportsMatchAirflowOrWarn(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		files := slices.DeleteFunc(slices.Clone(importFiles), func(file importFile) bool { return airflow.Version < file.minVersion })
		var commands [][]string
		formatByPath := map[string]string{}
		for _, file := range files {
			var content strings.Builder
			for i, testCase := range file.cases {
				content.WriteString(strings.Replace(testCase.line, "NAME", fmt.Sprint(file.name, ".", i+1), 1) + "\n")
			}
			commands = append(commands, []string{file.kind, "import", damper.WriteFile(file.name, content.String())})
			formatByPath[file.name] = "airflow-" + file.kind
		}
		runCLICommands(t, airflow, commands)
		expectedRows := takeRows(airflow)
		warnings := applyIncludes(damper, formatByPath)
		actualRows := takeRows(airflow)

		for _, file := range files {
			for i, testCase := range file.cases {
				name := fmt.Sprint(file.name, ".", i+1)
				expected, actual := expectedRows[name], actualRows[name]
				hasWarning := strings.Contains(warnings, fmt.Sprint(file.name, ":", i+1, ":"))
				if testCase.isAmbiguous && !hasWarning || !testCase.isAmbiguous && (actual != expected || expected == "") {
					t.Errorf("%s: damper stored %q and Airflow %q; warning: %t", testCase.line, actual, expected, hasWarning)
				}
			}
		}
	})
}

// An export does not preserve the formatting of a JSON value. damper restores the stored text, or warns with the
// variable's key.
func TestExportedValuesAreRestoredOrWarned(t *testing.T) {
	storedValues := []string{`"hello"`, `"10"`, `"{}"`, "10", "1.10", "1234e56", "1234e567", "true", "null", "True", "007", "", `{"a": [1.5, "b"]}`, "[1, 2]", `["a"]`}
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		for i, value := range storedValues {
			airflow.ExecSQL(`insert into variable (key, val, is_encrypted) values ($1, $2, false)`, fmt.Sprintf("v%02d", i), value)
		}
		airflow.ExecSQL(`insert into connection (conn_id, conn_type, host, port, login, password, schema, extra, is_encrypted, is_extra_encrypted) values
			('typed', 'http', 'h', 80, 'u:@', 'p/#?%', 'a/b', '{"verify": false, "timeout": 30}', false, false),
			('nested', 'google_cloud_platform', '', null, '', null, '', '{"a": {"b": ["c"]}}', false, false),
			('text', 'http', 'https://h', null, '', null, '', '{"a": "b c"}', false, false)`)
		damper := harness.New(t, airflow)
		exports := [][]string{
			{"variables", "export", filepath.Join(damper.Dir, "variables.json")},
			{"connections", "export", filepath.Join(damper.Dir, "uri.env")},
			{"connections", "export", filepath.Join(damper.Dir, "json.env"), "--serialization-format", "json"},
			{"connections", "export", filepath.Join(damper.Dir, "fields.yaml")},
		}
		runCLICommands(t, airflow, exports)
		expectedRows := takeRows(airflow)
		exportContent, err := os.ReadFile(exports[0][2])
		if err != nil {
			t.Fatal(err)
		}

		for _, export := range exports {
			warnings := applyIncludes(damper, map[string]string{filepath.Base(export[2]): "airflow-" + export[0]})
			actualRows := takeRows(airflow)
			for name, expected := range expectedRows {
				if isVariable := strings.HasPrefix(name, "v"); isVariable != (export[0] == "variables") {
					continue
				}
				precedingText, _, _ := strings.Cut(string(exportContent), `"`+name+`"`)
				hasWarning := strings.Contains(warnings, fmt.Sprintf("variables.json:%d:", strings.Count(precedingText, "\n")+1))
				if actual, isStored := actualRows[name]; !isStored || actual != expected && !hasWarning {
					t.Errorf("%s: %s is %q, expected %q or a warning", export[2], name, actual, expected)
				}
			}
		}
	})
}

// listRunsScript prints, for each expression in a JSON file, the values of each field at which Airflow's
// croniter runs: the minutes of one hour, the hours of one day, and the days of a leap year.
const listRunsScript = `
import json, sys
from datetime import datetime, timedelta
from croniter import croniter

def list_runs(fields, start, end):
    runs = croniter(" ".join(fields), start - timedelta(seconds=1))
    while (run := runs.get_next(datetime)) < end:
        yield run

start = datetime(2028, 1, 1)
results = []
for expression in json.load(open(sys.argv[1])):
    fields = expression.split()
    results.append([
        [run.minute for run in list_runs([fields[0], "*", "*", "*", "*"], start, start + timedelta(hours=1))],
        [run.hour for run in list_runs(["0", fields[1], "*", "*", "*"], start, start + timedelta(days=1))],
        [run.timetuple().tm_yday for run in list_runs(["0", "0"] + fields[2:], start, datetime(2029, 1, 1))],
    ])
print("RESULTS", json.dumps(results))
`

// A generatedField is the text of a crontab field, and the values that crontab(5) assigns to that text.
type generatedField struct {
	text   string
	values map[int]bool
}

func generateField(random *rand.Rand, minValue, maxValue int, names []string) generatedField {
	formatValue := func(value int) string {
		if value-minValue < len(names) && random.IntN(3) == 0 {
			return names[value-minValue]
		}
		return fmt.Sprint(value)
	}
	field := generatedField{values: map[int]bool{}}
	var items []string
	for range 1 + random.IntN(4)/3 {
		lowerBound := minValue + random.IntN(maxValue-minValue+1)
		upperBound := []int{lowerBound, maxValue, lowerBound + random.IntN(maxValue-lowerBound+1)}[random.IntN(3)]
		item := formatValue(lowerBound) + "-" + formatValue(upperBound)
		step := 1
		switch random.IntN(6) {
		case 0:
			item, upperBound = formatValue(lowerBound), lowerBound
		case 1, 2:
			item, lowerBound, upperBound = "*", minValue, maxValue
		case 3:
			item, lowerBound, upperBound = formatValue(minValue)+"-"+formatValue(maxValue), minValue, maxValue
		}
		if strings.ContainsAny(item, "*-") && random.IntN(3) == 0 {
			step = 1 + random.IntN(maxValue+2)
			item += fmt.Sprint("/", step)
		}
		for value := lowerBound; value <= upperBound; value += step {
			field.values[value] = true
		}
		items = append(items, item)
	}
	field.text = strings.Join(items, ",")
	return field
}

// generateSchedule returns a schedule and its runs, in the format of listRunsScript. isExpressible
// is false if cron requires a restricted day and a restricted weekday to match both.
func generateSchedule(random *rand.Rand) (schedule string, runs [][]int, isExpressible bool) {
	minute := generateField(random, 0, 59, nil)
	hour := generateField(random, 0, 23, nil)
	day := generateField(random, 1, 31, nil)
	month := generateField(random, 1, 12, strings.Fields("jan FEB Mar apr may jun jul aug sep oct nov dec"))
	weekday := generateField(random, 0, 7, strings.Fields("sun MON Tue wed thu fri sat"))
	if weekday.values[7] {
		weekday.values[0] = true
		delete(weekday.values, 7)
	}
	requiresBoth := day.text[0] == '*' || weekday.text[0] == '*'
	var days []int
	for date := time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC); date.Year() == 2028; date = date.AddDate(0, 0, 1) {
		matchesDay, matchesWeekday := day.values[date.Day()], weekday.values[int(date.Weekday())]
		if month.values[int(date.Month())] && (matchesDay && matchesWeekday || !requiresBoth && (matchesDay || matchesWeekday)) {
			days = append(days, date.YearDay())
		}
	}
	hasExistingDay := slices.Min(slices.Collect(maps.Keys(day.values))) <= 29
	isExpressible = hasExistingDay && (!requiresBoth || len(day.values) == 31 || len(weekday.values) == 7)
	runs = [][]int{slices.Sorted(maps.Keys(minute.values)), slices.Sorted(maps.Keys(hour.values)), days}
	return strings.Join([]string{minute.text, hour.text, day.text, month.text, weekday.text}, " "), runs, isExpressible
}

func TestImportedCronSchedulesRunAtSameTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	schedules := []string{"0 5-5 1 1 *"}
	expectedRuns := [][][]int{{{0}, {5}, {1}}}
	for len(schedules) < 200 {
		if schedule, runs, isExpressible := generateSchedule(random); isExpressible {
			schedules = append(schedules, schedule)
			expectedRuns = append(expectedRuns, runs)
		}
	}
	damper := harness.New(t)
	damper.Stdin = strings.Join(schedules, " true\n") + " true\n"
	var importedSchedules []string
	for _, match := range regexp.MustCompile(`schedule: "(.*)"`).FindAllStringSubmatch(damper.ExpectExit(0, "import", "--from", "crontab", "-").Stdout, -1) {
		importedSchedules = append(importedSchedules, match[1])
	}
	encodedJSON, _ := json.Marshal(importedSchedules) // strings always encode
	path := damper.WriteFile("schedules.json", string(encodedJSON))

	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		_, output, _ := strings.Cut(airflow.RunPython("-c", listRunsScript, path), "RESULTS")
		var actualRuns [][][]int
		if err := json.Unmarshal([]byte(output), &actualRuns); err != nil || len(actualRuns) != len(schedules) {
			t.Fatalf("decoded %d results, expected %d: %v", len(actualRuns), len(schedules), err)
		}
		for i, schedule := range schedules {
			if diff := cmp.Diff(expectedRuns[i], actualRuns[i]); diff != "" {
				t.Errorf("%q was imported as %q; -cron +Airflow:\n%s", schedule, importedSchedules[i], diff)
			}
		}
	})
}
