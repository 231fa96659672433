// Package pools reads and writes Airflow's pools.
package pools

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Handler is the Reader and Writer of pools.
type Handler struct {
	collection airflowkind.Collection[airflow.Pool]
	references *referenceFinder
}

// New returns the handler for the pools of one Airflow.
func New(client *airflow.Client) *Handler {
	return &Handler{references: newReferenceFinder(client), collection: airflowkind.Collection[airflow.Pool]{
		Kind: resource.KindPool, Client: client, CheckName: airflow.Version.CheckPoolName,
		GetMetadata: func(pool airflow.Pool) (string, string) { return pool.Name, pool.Description },
		GetTeam:     func(pool airflow.Pool) airflow.Team { return pool.Team },
		List:        client.ListPools, ListReadable: client.ListReadablePools, Get: client.GetPool,
		Create: client.CreatePools, Update: client.UpdatePools, UpdateDescriptions: client.UpdatePoolDescriptions, Delete: client.DeletePools,
		Scale: client.UpdatePoolSlots,
	}}
}

// Read implements reconcile.Reader.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	result, err := h.collection.Read(ctx, state.Pools, scope)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	snapshot := result.Snapshot
	snapshot.Inspect = func(ctx context.Context, inspection reconcile.Inspection) {
		h.inspectPools(ctx, state, inspection, result.LiveByName)
	}
	var idleOrphans []*reconcile.ObjectState
	taskByPool := state.TaskPools()
	unloadedFiles := state.NewUnloadedFileSearch()
	for i := range snapshot.Objects {
		object := &snapshot.Objects[i]
		live := result.LiveByName[object.ID.Name]
		if object.Exists {
			object.LiveValue = buildSpec(strconv.Itoa(live.Slots), live.IncludeDeferred)
			object.LiveIsLastApplied = object.Marker != nil && object.Marker.MatchesSpec(object.LiveValue, nil)
		}
		switch declared := state.Pools[object.ID.Name]; {
		case declared != nil:
			setDesiredState(object, state, declared, live)
			object.Err = validatePool(result.Version, declared)
		case !state.Prune || !object.IsOrphan(state) || !desired.IsRemoved(unloadedFiles, object.ID, object.Marker.File):
		case taskByPool[live.Name] != "":
			object.InUseReason = "referenced by " + taskByPool[live.Name]
		case describeOccupancy(live) != "":
			object.InUseReason = describeOccupancy(live)
		default:
			idleOrphans = append(idleOrphans, object)
		}
		if err := result.UnreadableErrors[object.ID.Name]; err != nil {
			airflowkind.MarkUnreadable(object, err)
		}
	}
	h.collection.SetDeclaredTeams(ctx, snapshot.Objects, func(name string) *desired.Team { return state.Pools[name].Team })
	if snapshot.Complete {
		h.references.clearCache()
	}
	h.references.markReferencedPools(ctx, idleOrphans)
	for name, task := range taskByPool {
		if _, exists := result.LiveByName[name]; snapshot.Complete && !exists && state.Pools[name] == nil {
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf("%s would never run: its pool %q neither exists nor is declared", task, name))
		}
	}
	return snapshot, nil
}

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	return h.collection.Write(ctx, changes, func(change *reconcile.Change) (airflow.Pool, error) {
		declared := state.Pools[change.ID.Name]
		slots := declared.SlotsAt(state.Now)
		if declared.SlotSourceAt(state.Now) != nil {
			slots = change.Capacity.Pool.DesiredSlots
		}
		pool := buildPool(declared, slots, change.Description)
		pool.Team = airflow.NewTeam(change.Team)
		return pool, nil
	})
}

func buildPool(declared *desired.Pool, slots int, description string) airflow.Pool {
	return airflow.Pool{Name: declared.Name, Slots: slots, IncludeDeferred: declared.IncludeDeferred, Description: description}
}

// validatePool also checks the slots of each window, so that they are refused in the plan and not when the window opens.
func validatePool(version airflow.Version, declared *desired.Pool) error {
	checkSlots := func(slots int, source *desired.SlotSource, description string) error {
		if source != nil {
			slots = version.MinPoolSlots()
		}
		return version.CheckPool(buildPool(declared, slots, description))
	}
	err := checkSlots(declared.Slots, declared.SlotSource, *cmp.Or(declared.Description, new("")))
	for _, window := range declared.During {
		err = cmp.Or(err, checkSlots(window.Slots, window.SlotSource, ""))
	}
	return err
}

// formatSlots returns the declared slots of a pool or a window. Fingerprints depend on this format.
func formatSlots(slots int, source *desired.SlotSource) string {
	if source != nil {
		return source.String()
	}
	return strconv.Itoa(slots)
}

func buildSpec(slots string, includeDeferred bool) []secret.Text {
	return []secret.Text{secret.Plain(slots), secret.Plain(strconv.FormatBool(includeDeferred))}
}

func setDesiredState(object *reconcile.ObjectState, state *desired.State, declared *desired.Pool, live airflow.Pool) {
	defaultSlots := formatSlots(declared.Slots, declared.SlotSource)
	deferred := strconv.FormatBool(declared.IncludeDeferred)
	object.Desired = reconcile.NewDeclaration(state, declared.Origin, buildSpec(defaultSlots, declared.IncludeDeferred)...)
	object.Desired.Description = declared.Description
	object.Desired.Unmarked = declared.Name == airflow.DefaultPool

	source := declared.SlotSourceAt(state.Now)
	slots := reconcile.Field{Name: "slots", Typed: true, Desired: reconcile.PlainValue(formatSlots(declared.SlotsAt(state.Now), source))}
	for _, window := range declared.During {
		object.Desired.Windows = append(object.Desired.Windows, fmt.Sprintf("%s: slots %s", window.Window, formatSlots(window.Slots, window.SlotSource)))
		slots.WindowValues = append(slots.WindowValues, defaultSlots, strconv.Itoa(window.Slots))
	}
	if len(declared.ListSlotSources()) > 0 { // following the allocations may have left any slots
		slots.WindowValues = []string{strconv.Itoa(live.Slots)}
	}
	includeDeferred := reconcile.Field{Name: "include_deferred", Typed: true, Desired: reconcile.PlainValue(deferred)}
	if object.Exists {
		slots.Live = reconcile.PlainValue(strconv.Itoa(live.Slots))
		includeDeferred.Live = reconcile.PlainValue(strconv.FormatBool(live.IncludeDeferred))
		object.Health.Counts = []reconcile.Usage{{Name: "slots", Current: live.OccupiedSlots(), Total: live.Slots}}
		object.Capacity.Pool = &reconcile.PoolCapacity{Slots: live.Slots, DesiredSlots: live.Slots, OccupiedSlots: live.OccupiedSlots(), WaitingSlots: live.Scheduled}
	}
	if source == nil || !object.Exists { // the planner compares slots that follow allocations
		object.Fields = append(object.Fields, slots)
	}
	if object.Exists || declared.IncludeDeferred {
		object.Fields = append(object.Fields, includeDeferred)
	}
}
