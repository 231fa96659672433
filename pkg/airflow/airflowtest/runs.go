package airflowtest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Run is a DAG run. Airflow 3 lists a DAG's runs only if the DAG is stored too.
type Run struct {
	DAG, ID    string
	State      string // queued, running, success or failed
	Type       string // manual if empty
	Note       string
	Start, End time.Time
	Updated    time.Time // defaults to the current time; usable in filters and order_by, but absent from responses
}

// TaskInstance is the latest try of a task in a run.
type TaskInstance struct {
	DAG, Run, Task string
	State          string // such as running, up_for_retry, failed or success; empty is null
	Try            int
	MapIndex       *int // nil for a task that is not mapped
	Start, End     time.Time
	Updated        time.Time // see the same field of Run

	Pool, Queue, Hostname string
	PoolSlots             int // 1 if zero
}

func (r Run) key() string { return r.DAG + "/" + r.ID }

func (t TaskInstance) key() string { return string(marshal([]any{t.DAG, t.Run, t.Task, t.MapIndex})) }

// SetRuns stores runs, replacing any with the same DAG and ID.
func (s *Server) SetRuns(runs ...Run) {
	defer s.lock()()
	for _, r := range runs {
		r.Updated = cmp.Or(r.Updated, time.Now())
		s.runs.put(r)
	}
}

// SetTaskInstances stores task instances, replacing their earlier tries.
func (s *Server) SetTaskInstances(instances ...TaskInstance) {
	defer s.lock()()
	for _, t := range instances {
		t.Updated = cmp.Or(t.Updated, time.Now())
		s.taskInstances.put(t)
	}
}

// serveRuns handles path, which is relative to /dags/ID/dagRuns. The ID ~ selects every DAG or every run.
func (s *Server) serveRuns(c apiCall, dag, path string) response {
	id, subpath, _ := strings.Cut(path, "/")
	run, exists := s.runs.get(dag + "/" + id)
	switch {
	case id == "":
		return s.listRuns(c, dag)
	case subpath == "" && exists:
		return newJSONResponse(http.StatusOK, s.renderRun(run))
	case subpath == "taskInstances" && (exists || id == "~" || s.Major == 2):
		return s.listTaskInstances(c, dag, id)
	}
	return s.newNotFoundResponse(path)
}

func matchesSelector(selector, id string) bool { return selector == "~" || selector == id }

// listRunFilters returns the filters that runs and task instances share.
func (s *Server) listRunFilters() string {
	filters := []string{"state"}
	for _, column := range []string{"start_date", "end_date", "updated_at"} {
		for _, suffix := range s.selectByVersion([]string{"_gte", "_lte"}, []string{"_gte", "_lte", "_gt", "_lt"}) {
			filters = append(filters, column+suffix)
		}
	}
	return strings.Join(filters, " ")
}

// formatSortKeyOrNow emulates Airflow 3, whose filters treat a null start or end date as the current time.
func (s *Server) formatSortKeyOrNow(t time.Time) string {
	return formatTimeSortKey(s.selectByVersion(t, cmp.Or(t, time.Now())))
}

func (s *Server) listRuns(c apiCall, dag string) response {
	return listing[Run]{
		collectionField: "dag_runs", filters: s.listRunFilters(), sortColumns: "state dag_id start_date end_date updated_at", render: s.renderRun,
		columns: map[string]func(Run) string{
			"dag_id":     func(r Run) string { return r.DAG },
			"state":      func(r Run) string { return r.State },
			"start_date": func(r Run) string { return s.formatSortKeyOrNow(r.Start) },
			"end_date":   func(r Run) string { return s.formatSortKeyOrNow(r.End) },
			"updated_at": func(r Run) string { return formatTimeSortKey(r.Updated) },
		},
	}.serve(s, c, slices.DeleteFunc(s.runs.listRows(), func(r Run) bool { return !matchesSelector(dag, r.DAG) }))
}

func (s *Server) renderRun(r Run) jsonObject {
	return jsonObject{
		"dag_id": r.DAG, "dag_run_id": r.ID, "state": r.State, "run_type": cmp.Or(r.Type, "manual"), "note": nullIfZero(r.Note),
		"start_date": s.formatTimestamp(r.Start), "end_date": s.formatTimestamp(r.End), "logical_date": s.formatTimestamp(r.Start), "conf": jsonObject{},
	}
}

func (s *Server) listTaskInstances(c apiCall, dag, run string) response {
	instances := slices.DeleteFunc(s.taskInstances.listRows(), func(t TaskInstance) bool { return !matchesSelector(dag, t.DAG) || !matchesSelector(run, t.Run) })
	return listing[TaskInstance]{
		collectionField: "task_instances", filters: s.listRunFilters() + " pool queue" + s.selectByVersion("", " task_id"),
		sortColumns: s.selectByVersion("", "state start_date end_date"), // Airflow 2.10.0 accepts no order_by for task instances
		columns: map[string]func(TaskInstance) string{
			"pool":       func(t TaskInstance) string { return t.Pool },
			"queue":      func(t TaskInstance) string { return t.Queue },
			"task_id":    func(t TaskInstance) string { return t.Task },
			"state":      func(t TaskInstance) string { return cmp.Or(t.State, "none") },
			"start_date": func(t TaskInstance) string { return s.formatSortKeyOrNow(t.Start) },
			"end_date":   func(t TaskInstance) string { return s.formatSortKeyOrNow(t.End) },
			"updated_at": func(t TaskInstance) string { return formatTimeSortKey(t.Updated) },
		},
		render: func(t TaskInstance) jsonObject {
			return jsonObject{
				"dag_id": t.DAG, "dag_run_id": t.Run, "task_id": t.Task, "state": nullIfZero(t.State), "try_number": t.Try,
				"pool": t.Pool, "queue": t.Queue, "hostname": t.Hostname, "pool_slots": cmp.Or(t.PoolSlots, 1),
				"map_index": cmp.Or(t.MapIndex, new(-1)), "start_date": s.formatTimestamp(t.Start), "end_date": s.formatTimestamp(t.End),
			}
		},
	}.serve(s, c, instances)
}
