// Package variables reads and writes Airflow's variables.
package variables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

const valueField = "value"

var errNullValue = errors.New("the API returns no value, which Airflow does if it cannot decrypt it")

// Handler is the Reader and Writer of variables.
type Handler struct {
	client     *airflow.Client
	collection airflowkind.Collection[airflow.Variable]
}

// New returns the handler for the variables of one Airflow.
func New(client *airflow.Client) *Handler {
	return &Handler{client: client, collection: airflowkind.Collection[airflow.Variable]{
		Kind: resource.KindVariable, Client: client, CheckName: airflow.Version.CheckVariableKey,
		GetMetadata: func(variable airflow.Variable) (string, string) { return variable.Key, variable.Description },
		GetTeam:     func(variable airflow.Variable) airflow.Team { return variable.Team },
		List:        client.ListVariables, ListReadable: client.ListReadableVariables, Get: client.GetVariable,
		Create: client.CreateVariables, Update: client.UpdateVariables, UpdateDescriptions: client.UpdateVariableDescriptions, Delete: client.DeleteVariables,
	}}
}

// Read implements reconcile.Reader.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	result, err := h.collection.Read(ctx, state.Variables, addRenameSources(scope, state), listRenameSources(state)...)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	snapshot := result.Snapshot
	snapshot.Objects = slices.DeleteFunc(snapshot.Objects, func(o reconcile.ObjectState) bool { return strings.HasPrefix(o.ID.Name, desired.RecordPrefix) })
	if result.Version.CreateOverwritesVariable {
		if err := h.confirmAbsent(ctx, state, snapshot.Objects); err != nil {
			return reconcile.Snapshot{}, err
		}
	}

	// A listing omits the value on early releases, and if the server cannot decrypt it.
	var keysWithoutValue []string
	for _, object := range snapshot.Objects {
		if (state.Variables[object.ID.Name] != nil || object.Marker != nil) && result.LiveByName[object.ID.Name].Unreadable {
			keysWithoutValue = append(keysWithoutValue, object.ID.Name)
		}
	}
	fetched, errorsByKey := h.client.GetEach(ctx, keysWithoutValue, h.client.GetVariable)
	maps.Copy(result.LiveByName, fetched)

	for key := range result.UnreadableErrors {
		result.LiveByName[key] = airflow.Variable{Key: key, Unreadable: true}
	}

	for i := range snapshot.Objects {
		object := &snapshot.Objects[i]
		live := result.LiveByName[object.ID.Name]
		if object.Exists {
			setLiveValue(object, live, result.Version)
		}
		declared := state.Variables[object.ID.Name]
		if declared == nil {
			object.Err = cmp.Or(object.Err, result.UnreadableErrors[object.ID.Name])
			continue
		}
		setDesiredState(object, state, declared, live, result.Version)
		switch readErr := cmp.Or(result.UnreadableErrors[declared.Name], errorsByKey[declared.Name]); {
		case readErr != nil && !errors.Is(readErr, airflow.ErrServer):
			object.Err = cmp.Or(object.Err, readErr)
		case live.Unreadable:
			airflowkind.MarkUnreadable(object, cmp.Or(readErr, errNullValue))
		}
		valueToSend := declared.Stored
		if source, isRenamed := result.LiveByName[declared.RenamedFrom]; isRenamed && !object.Exists && declared.Drift == desired.Keep {
			valueToSend = desired.NewDocument(source.Value)
		}
		findExposure(declared, valueToSend, result.Version).Annotate(object)
	}
	h.collection.SetDeclaredTeams(ctx, snapshot.Objects, func(key string) *desired.Team { return state.Variables[key].Team })
	return snapshot, nil
}

func listRenameSources(state *desired.State) []string {
	var keys []string
	for _, declared := range state.Variables {
		if declared.RenamedFrom != "" {
			keys = append(keys, declared.RenamedFrom)
		}
	}
	return keys
}

// addRenameSources returns scope with the `renamed_from` of each of its variables.
func addRenameSources(scope reconcile.Scope, state *desired.State) reconcile.Scope {
	keys, _ := scope.Names(resource.KindVariable)
	extended := maps.Clone(scope)
	for _, key := range keys {
		if declared := state.Variables[key]; declared != nil && declared.RenamedFrom != "" {
			extended[resource.KindVariable.ID(declared.RenamedFrom)] = true
		}
	}
	return extended
}

// confirmAbsent gets by key the kept variables that a listing lacks. On Airflow 2
// a create overwrites, and their values cannot be recreated.
func (h *Handler) confirmAbsent(ctx context.Context, state *desired.State, objects []reconcile.ObjectState) error {
	var absentKeys []string
	for _, object := range objects {
		if declared := state.Variables[object.ID.Name]; declared != nil && declared.Drift == desired.Keep && !object.Exists && object.Err == nil {
			absentKeys = append(absentKeys, declared.Name)
		}
	}
	found, errorsByKey := h.client.GetEach(ctx, absentKeys, h.client.GetVariable)
	for _, key := range absentKeys {
		if _, exists := found[key]; exists {
			return fmt.Errorf("list variables: the response omitted %s, which exists", key)
		}
		if errorsByKey[key] != nil {
			return errorsByKey[key]
		}
	}
	return nil
}

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	return h.collection.Write(ctx, changes, func(change *reconcile.Change) (airflow.Variable, error) {
		version, err := h.client.GetVersion(ctx)
		if err != nil {
			return airflow.Variable{}, err
		}
		declared := state.Variables[change.ID.Name]
		value := declared.Stored
		if change.CopyFrom != "" {
			copiedValue, err := h.readValueToCopy(ctx, change.CopyFrom)
			if err != nil {
				return airflow.Variable{}, err
			}
			value = desired.NewDocument(copiedValue)
		}
		mustOmitValue, err := findExposure(declared, value, version).CheckWrite(*change)
		change.MetadataOnly = change.MetadataOnly || mustOmitValue
		return airflow.Variable{Key: declared.Name, Value: flagCredential(declared, value), Description: change.Description, Team: airflow.NewTeam(change.Team)}, err
	})
}

func setDesiredState(object *reconcile.ObjectState, state *desired.State, declared *desired.Variable, live airflow.Variable, version airflow.Version) {
	object.Desired = reconcile.NewDeclaration(state, declared.Origin, declared.Stored.Spec()...)
	object.Desired.Description = declared.Description
	object.Desired.RenamedFrom = declared.RenamedFrom
	if declared.Stored.IsStructured() || len(declared.Stored.Text.References()) > 0 {
		object.Desired.LegacySpec = declared.Stored.LegacySpec()
	}
	if declared.Drift == desired.Keep {
		object.Desired.Value = []secret.Text{declared.Stored.CanonicalValue()}
	}
	object.Err = version.CheckVariable(airflow.Variable{Key: declared.Name, Value: declared.Stored.Text, Description: *cmp.Or(declared.Description, new(""))})

	value := airflowkind.Document{Name: declared.Name, FieldName: valueField, Desired: declared.Stored, Verbatim: version.ReturnsVariablesVerbatim()}
	if object.Exists && !live.Unreadable {
		value.Live = &live.Value
		object.ListLiveSpecs = func() [][]secret.Text {
			restored := airflowkind.RestoreSecrets(live.Value, &declared.Stored)
			return [][]secret.Text{restored.Spec(), restored.LegacySpec()}
		}
	}
	object.Fields = value.Fields()
}
