package airflow_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

func testDAGs(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	requireNoError(t, client.CreatePools(ctx, []airflow.Pool{{Name: "busy", Slots: 3}})...)
	target.addDAGs()

	errs := client.SetPaused(ctx, []string{"hourly", "unparsed"}, false)
	requireNoError(t, errs[0])
	assertError(t, errs[1], airflow.ErrNotFound, "not found")
	dags, err := client.ListDAGs(ctx)
	requireNoError(t, err)
	slices.SortFunc(dags, func(a, b airflow.DAG) int { return strings.Compare(a.ID, b.ID) }) // the order depends on the database's collation
	for i := range dags {
		assertEqual(t, "LastParsedAt is zero", dags[i].LastParsedAt.IsZero(), false)
		dags[i].LastParsedAt = time.Time{}
	}
	intervalTimetable := dags[0].Timetable
	cronTimetable := dags[len(dags)-1].Timetable
	assertEqual(t, "DAGs", dags, []airflow.DAG{
		{ID: "Hourly.2", Paused: true, Timetable: airflow.Timetable{Interval: 50 * time.Hour, NextRun: intervalTimetable.NextRun}},
		{ID: "hourly", Tags: []string{"P1", "team"}, Timetable: airflow.Timetable{Schedule: "0 * * * *", NextRun: cronTimetable.NextRun}},
	})

	requireNoError(t, client.SetPaused(ctx, []string{"hourly"}, true)...)
	dagsByID, errsByID := client.GetEach(ctx, []string{"hourly", "HOURLY", "removed", "unparsed"}, client.GetDAG)
	assertEqual(t, "read errors", errsByID, nil)
	assertEqual(t, "DAGs read", dagsByID, map[string]airflow.DAG{"hourly": {ID: "hourly", Paused: true, Tags: []string{"P1", "team"}, Timetable: cronTimetable, LastParsedAt: dagsByID["hourly"].LastParsedAt}})

	pools, err := client.ListTaskPools(ctx, "hourly")
	requireNoError(t, err)
	assertEqual(t, "tasks' pools", pools, []airflow.TaskPool{{Pool: "busy", Task: "check", Slots: 1}, {Pool: airflow.DefaultPool, Task: "notify", Slots: 1}})
	activeRuns, err := client.ListActiveRuns(ctx, []string{"hourly", "unparsed"})
	requireNoError(t, err)
	if len(activeRuns) != 1 || activeRuns[0].ID != "busy" {
		t.Errorf("active runs = %v, expected only the run busy", activeRuns)
	}
	busyPool, err := client.GetPool(ctx, "busy")
	requireNoError(t, err)
	assertEqual(t, "pool in use", busyPool, airflow.Pool{Name: "busy", Slots: 3, Running: 1})

	details, err := client.GetDAGDetails(ctx, "hourly")
	requireNoError(t, err)
	if offset := cronTimetable.NextRun.Sub(dagStartDate); offset < 0 || offset > time.Hour { // Airflow 2 waits for the first interval to end
		t.Errorf("NextRun = %v, expected within 1h after %v", cronTimetable.NextRun, dagStartDate)
	}
	assertEqual(t, "details", details, airflow.DAGDetails{Catchup: true, End: dagEndDate})

	t.Run("runs", func(t *testing.T) { testRuns(t, target) })
}

func testRuns(t *testing.T, target backend) {
	client := target.newRawClient(t, "damper")
	const (
		runsPath  = "/dags/~/dagRuns?order_by=end_date&"
		tasksPath = "/dags/~/dagRuns/~/taskInstances?"
	)
	// Airflow 3 treats a null end_date as the current time.
	unfinishedRunIDs := selectByVersion(target.major, nil, []string{"busy"})
	for query, expected := range map[string][]string{
		runsPath:                      {"good", "bad", "busy"},
		runsPath + "limit=1&offset=1": {"bad"},
		runsPath + "state=running":    {"busy"},
		runsPath + "updated_at_lte=2020-01-01T00:00:00Z":              nil,
		runsPath + "end_date_gte=2024-03-01T14:00:00Z":                append([]string{"bad"}, unfinishedRunIDs...),
		runsPath + "end_date_lte=2024-03-01T13:00:00Z":                {"good"},
		"/dags/Hourly.2/dagRuns":                                      nil,
		tasksPath + "state=failed":                                    {"bad"},
		tasksPath + "state=success&end_date_gte=2024-03-01T13:00:00Z": {"good"},
		tasksPath + "state=running&end_date_gte=2024-03-01T13:00:00Z": unfinishedRunIDs,
		"/dags/hourly/dagRuns/good/taskInstances?state=failed":        nil,
	} {
		var page struct {
			Runs []struct {
				ID string `json:"dag_run_id"`
			} `json:"dag_runs"`
			Tasks []struct {
				ID string `json:"dag_run_id"`
			} `json:"task_instances"`
		}
		client.getJSON(query, &page)
		var actual []string
		for _, row := range append(page.Runs, page.Tasks...) {
			actual = append(actual, row.ID)
		}
		assertEqual(t, query, actual, expected)
	}

	type instance struct {
		Task     string    `json:"task_id"`
		Try      int       `json:"try_number"`
		MapIndex int       `json:"map_index"`
		End      time.Time `json:"end_date"`
	}
	var page struct {
		Tasks []instance `json:"task_instances"`
	}
	client.getJSON("/dags/hourly/dagRuns/bad/taskInstances?state=failed", &page)
	assertEqual(t, "failed tasks", page.Tasks, []instance{{"load", 2, -1, runStartTime.Add(2 * time.Hour)}})
}
