// Package dags reads and writes the pause states of Airflow's DAGs.
package dags

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// maxTypoSuggestions limits the searches for a similar ID, because each search scans every DAG.
const maxTypoSuggestions = 20

// Handler is the Reader and Writer of DAGs.
type Handler struct {
	client    *airflow.Client
	files     FileChecker
	taskPools *airflow.TaskPoolCache
}

// New returns the handler for the DAGs of one Airflow. files is nil if damper writes no DAG files.
func New(client *airflow.Client, files FileChecker) *Handler {
	return &Handler{client: client, files: files, taskPools: airflow.NewTaskPoolCache(client)}
}

// Read implements reconcile.Reader. It returns each DAG that a rule matches or names.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	names, matchesAll := scope.Names(resource.KindDAG)
	snapshot := reconcile.Snapshot{Complete: matchesAll}
	if len(state.DAGs) == 0 {
		return snapshot, nil
	}
	dags, err := h.client.ListOrGet(ctx, names, matchesAll, h.client.ListDAGs, h.client.GetDAG)
	if err != nil {
		return snapshot, err
	}
	// The rules also match the DAGs whose files damper writes by their declared tags, so that the plan has the pause state
	// before Airflow has parsed the file.
	declaredTagsByID := map[string][]string{}
	if h.files != nil {
		for _, dag := range state.GeneratedDAGs() {
			declaredTagsByID[dag.Name] = dag.Tags
		}
	}
	liveByID := make(map[string]airflow.DAG, len(dags))
	for _, dag := range dags {
		liveByID[dag.ID] = dag
		tags := selectTags(dag.Tags, declaredTagsByID[dag.ID])
		if rule, isPaused := state.FindDAGRule(dag.ID, tags); rule != nil && scope.Contains(resource.KindDAG.ID(dag.ID)) {
			snapshot.Objects = append(snapshot.Objects, newObjectState(state, dag.ID, rule, isPaused, &dag))
		}
	}
	snapshot.Inspect = func(ctx context.Context, inspection reconcile.Inspection) {
		h.inspectDAGs(ctx, state, inspection, liveByID)
	}

	unparsedCount := 0
	for _, key := range slices.Sorted(maps.Keys(state.DAGs)) {
		rule := state.DAGs[key]
		isPaused, setsPauseState := rule.PausedAt(state.Now)
		_, isParsed := liveByID[key]
		if tags, isGenerated := declaredTagsByID[key]; isGenerated {
			rule, isPaused = state.FindDAGRule(key, tags)
			setsPauseState = rule != nil
		}
		switch {
		case state.DAGs[key].IsPattern():
			if matchesAll && !matchesAnyDAG(rule, dags, declaredTagsByID) {
				snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf("%s: the rule %q matches no DAG", rule.Pos, key))
			}
		case !isParsed && setsPauseState && scope.Contains(resource.KindDAG.ID(key)):
			object := newObjectState(state, key, rule, isPaused, nil)
			object.WaitReason = "Airflow has not parsed a DAG with this id"
			unparsedCount++
			if unparsedCount <= maxTypoSuggestions {
				object.WaitReason += suggestSimilarID(state, key, dags)
			}
			snapshot.Objects = append(snapshot.Objects, object)
		}
	}
	err = h.checkImports(ctx, state, &snapshot, liveByID)
	return snapshot, err
}

// selectTags returns declaredTags if liveTags lacks one of them, as it does until Airflow has parsed the file.
// Otherwise it returns liveTags, to which a cluster policy may have added tags.
func selectTags(liveTags, declaredTags []string) []string {
	if slices.ContainsFunc(declaredTags, func(tag string) bool { return !slices.Contains(liveTags, tag) }) {
		return declaredTags
	}
	return liveTags
}

func matchesAnyDAG(rule *desired.DAG, liveDAGs []airflow.DAG, declaredTagsByID map[string][]string) bool {
	for id, tags := range declaredTagsByID {
		if rule.Matches(id, tags) {
			return true
		}
	}
	return slices.ContainsFunc(liveDAGs, func(dag airflow.DAG) bool { return rule.Matches(dag.ID, dag.Tags) })
}

// Write implements reconcile.Writer. The engine passes pauses and unpauses in separate batches.
func (h *Handler) Write(ctx context.Context, _ *desired.State, changes []reconcile.Change) []error {
	ids := make([]string, len(changes))
	for i, change := range changes {
		ids[i] = change.ID.Name
	}
	return h.client.SetPaused(ctx, ids, !changes[0].Unpause)
}

func newObjectState(state *desired.State, id string, rule *desired.DAG, isPaused bool, live *airflow.DAG) reconcile.ObjectState {
	object := reconcile.ObjectState{ID: resource.KindDAG.ID(id), Desired: reconcile.NewDeclaration(state, rule.Origin), Exists: live != nil, Unpause: !isPaused}
	object.Desired.Unmarked = true
	if rule.Paused != nil {
		object.Desired.Spec = []secret.Text{secret.Plain(strconv.FormatBool(*rule.Paused))}
	}
	field := reconcile.Field{Name: "paused", Desired: reconcile.PlainValue(strconv.FormatBool(isPaused))}
	if live != nil {
		field.Live = reconcile.PlainValue(strconv.FormatBool(live.Paused))
		object.Tags = live.Tags
	}
	for _, window := range rule.During {
		object.Desired.Windows = append(object.Desired.Windows, fmt.Sprintf("%s: paused %t", window.Window, window.Paused))
		field.WindowValues = append(field.WindowValues, strconv.FormatBool(window.Paused))
		if rule.Paused != nil {
			field.WindowValues = append(field.WindowValues, strconv.FormatBool(*rule.Paused))
		}
	}
	if rule.IsPattern() {
		object.Effects = []string{fmt.Sprintf("by the rule %q", rule.Name)}
	}
	object.Fields = []reconcile.Field{field}
	return object
}

// suggestSimilarID returns a message suffix that names a DAG with a similar ID and no exact rule, or "".
func suggestSimilarID(state *desired.State, id string, dags []airflow.DAG) string {
	var undeclaredIDs []string
	for _, dag := range dags {
		if state.DAGs[dag.ID] == nil {
			undeclaredIDs = append(undeclaredIDs, dag.ID)
		}
	}
	if closestID := textutil.FindClosestMatch(id, undeclaredIDs); closestID != "" {
		return "; did you mean `" + closestID + "`?"
	}
	return ""
}
