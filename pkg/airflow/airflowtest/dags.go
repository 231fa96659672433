package airflowtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// DAG is a parsed DAG.
type DAG struct {
	ID     string
	Paused bool
	Stale  bool // the DAG's file was deleted: listings omit the DAG, but it can be read and paused
	Tags   []string
	Tasks  []Task
	Code   string // the text of its file

	Catchup  bool
	Schedule string        // a cron expression or a preset
	Interval time.Duration // instead of Schedule
	NextRun  time.Time     // when the next run is, or was, due
	End      time.Time
}

// Task is a task of a DAG.
type Task struct {
	ID        string
	Pool      string // default_pool if empty
	PoolSlots int    // 1 if zero
}

func (dag DAG) key() string { return dag.ID }

// SetDAGs stores DAGs, as parsing their files does.
func (s *Server) SetDAGs(dags ...DAG) {
	defer s.lock()()
	s.dags.put(dags...)
	for _, dag := range dags {
		s.parsedAt[dag.ID] = time.Now()
	}
}

// PauseAsScheduler pauses a stored DAG and adds the scheduler's audit event in one transaction, as the scheduler
// does after max_consecutive_failed_dag_runs.
func (s *Server) PauseAsScheduler(id string) {
	defer s.lock()()
	dag, exists := s.dags.get(id)
	if !exists {
		s.t.Errorf("pause DAG %q: not found", id)
		return
	}
	dag.Paused = true
	s.dags.put(dag)
	s.appendEvent(Event{Name: "paused", Owner: "scheduler", DAG: id, Extra: "[('is_paused', True)]"})
}

// DAG returns a stored DAG.
func (s *Server) DAG(id string) (DAG, bool) {
	defer s.lock()()
	return s.dags.get(id)
}

// DAGs returns the stored DAGs, oldest first.
func (s *Server) DAGs() []DAG {
	defer s.lock()()
	return s.dags.listRows()
}

func (s *Server) serveDAGs(c apiCall) response {
	id, subpath, _ := strings.Cut(c.name, "/")
	dag, exists := s.dags.get(id)
	runs, isRunsPath := strings.CutPrefix(subpath, "dagRuns")
	switch {
	case c.Method == http.MethodPatch && exists && subpath == "":
		return s.patchDAG(c, dag)
	case c.Method != http.MethodGet && (exists || id == ""):
		return s.newErrorResponse(http.StatusMethodNotAllowed, "Method Not Allowed")
	case id == "":
		return s.listDAGs(c)
	case isRunsPath && (exists || id == "~" || s.Major == 2):
		return s.serveRuns(c, id, strings.TrimPrefix(runs, "/"))
	case !exists:
		return s.newMissingObjectResponse("Dag", id)
	case subpath == "":
		return newJSONResponse(http.StatusOK, s.renderDAG(dag))
	case subpath == "details":
		details := s.renderDAG(dag)
		maps.Copy(details, jsonObject{"catchup": dag.Catchup, "end_date": s.formatTimestamp(dag.End)})
		return newJSONResponse(http.StatusOK, details)
	case subpath == "tasks":
		tasks := []jsonObject{}
		for _, task := range dag.Tasks {
			tasks = append(tasks, jsonObject{"task_id": task.ID, "pool": cmp.Or(task.Pool, airflow.DefaultPool), "pool_slots": json.Number(fmt.Sprint(cmp.Or(task.PoolSlots, 1), ".0"))})
		}
		return newJSONResponse(http.StatusOK, jsonObject{"tasks": tasks, "total_entries": len(tasks)})
	}
	return s.newNotFoundResponse(c.name)
}

func (s *Server) listDAGs(c apiCall) response {
	onlyActive := s.selectByVersion("only_active", "exclude_stale")
	tags := c.Query["tags"]
	if s.Major == 2 && tags != nil {
		tags = strings.Split(strings.Join(tags, ","), ",")
	}
	dags := slices.DeleteFunc(s.dags.listRows(), func(dag DAG) bool {
		hasTag := slices.ContainsFunc(dag.Tags, func(tag string) bool { return slices.Contains(tags, tag) })
		return dag.Stale && c.Query.Get(onlyActive) != "false" || tags != nil && !hasTag
	})
	slices.SortFunc(dags, func(a, b DAG) int { return strings.Compare(a.ID, b.ID) })
	return listing[DAG]{
		collectionField: "dags", filters: "dag_id_pattern paused", sortColumns: "dag_id", render: s.renderDAG,
		columns: map[string]func(DAG) string{"dag_id": DAG.key, "paused": func(dag DAG) string { return fmt.Sprint(dag.Paused) }},
	}.serve(s, c, dags, onlyActive, "tags")
}

func (s *Server) patchDAG(c apiCall, dag DAG) response {
	var b map[string]bool
	err := json.Unmarshal([]byte(c.Body), &b)
	pausedValue, hasPausedField := b["is_paused"]
	if err != nil || !hasPausedField || len(b) > 1 {
		return s.newValidationError("is_paused", "missing", marshal(c.Body))
	}
	dag.Paused = pausedValue
	s.dags.put(dag)
	return newJSONResponse(http.StatusOK, s.renderDAG(dag))
}

func (s *Server) renderDAG(dag DAG) jsonObject {
	tags := []jsonObject{}
	for _, tag := range dag.Tags {
		tags = append(tags, jsonObject{"name": tag})
	}
	responseObject := jsonObject{"dag_id": dag.ID, "last_parsed_time": s.parsedAt[dag.ID], "is_paused": dag.Paused, "tags": tags, "fileloc": "/dags/" + dag.ID + ".py"}
	if s.Major == 2 {
		responseObject["file_token"] = dag.ID + ".py"
	}
	dayCount := int(dag.Interval.Hours()) / 24
	secondCount := int(dag.Interval.Seconds()) % 86400
	var interval jsonObject
	summary := dag.Schedule
	switch {
	case dag.Interval > 0:
		interval = jsonObject{"__type": "TimeDelta", "days": dayCount, "seconds": secondCount, "microseconds": 0}
		summary = fmt.Sprintf("%d:%02d:%02d", secondCount/3600, secondCount/60%60, secondCount%60)
		if dayCount == 1 {
			summary = "1 day, " + summary
		} else if dayCount > 1 {
			summary = fmt.Sprint(dayCount, " days, ", summary)
		}
	case dag.Schedule != "":
		interval = jsonObject{"__type": "CronExpression", "value": dag.Schedule}
	}
	maps.Copy(responseObject, s.selectByVersion(
		jsonObject{"is_active": !dag.Stale, "schedule_interval": interval, "next_dagrun_create_after": s.formatTimestamp(dag.NextRun)},
		jsonObject{"is_stale": dag.Stale, "timetable_summary": nullIfZero(summary), "next_dagrun_run_after": s.formatTimestamp(dag.NextRun)}))
	return responseObject
}
