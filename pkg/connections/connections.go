// Package connections reads and writes Airflow's connections.
package connections

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Handler is the Reader and Writer of connections.
type Handler struct {
	client     *airflow.Client
	collection airflowkind.Collection[airflow.Connection]
}

// New returns the handler for the connections of one Airflow.
func New(client *airflow.Client) *Handler {
	return &Handler{client: client, collection: airflowkind.Collection[airflow.Connection]{
		Kind: resource.KindConnection, Client: client, CheckName: airflow.Version.CheckConnectionID,
		GetMetadata: func(connection airflow.Connection) (string, string) { return connection.ID, connection.Description },
		GetTeam:     func(connection airflow.Connection) airflow.Team { return connection.Team },
		List:        client.ListConnections, ListReadable: client.ListReadableConnections, Get: client.GetConnection,
		Create: client.CreateConnections, Update: client.UpdateConnections, UpdateDescriptions: client.UpdateConnectionDescriptions, Delete: client.DeleteConnections,
	}}
}

// Read implements reconcile.Reader.
func (h *Handler) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	result, err := h.collection.Read(ctx, state.Connections, scope)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	// If the listing omits `extra`, it is fetched only for the connections that declare one, or that may be pruned.
	var idsWithoutExtra []string
	for _, object := range result.Snapshot.Objects {
		declared := state.Connections[object.ID.Name]
		needsExtra := declared != nil && declared.StoredExtra != nil || declared == nil && state.Prune && object.IsOrphan(state)
		if object.Exists && needsExtra && result.UnreadableErrors[object.ID.Name] == nil && result.LiveByName[object.ID.Name].Extra == nil {
			idsWithoutExtra = append(idsWithoutExtra, object.ID.Name)
		}
	}
	fetched, errorsByID := h.client.GetEach(ctx, idsWithoutExtra, h.client.GetConnection)
	maps.Copy(result.LiveByName, fetched)

	for i := range result.Snapshot.Objects {
		object := &result.Snapshot.Objects[i]
		if object.Exists {
			setLiveValue(object, result.LiveByName[object.ID.Name])
			object.Err = cmp.Or(object.Err, errorsByID[object.ID.Name])
		}
		declared := findDeclared(state, object.ID.Name, result.Version)
		if declared != nil {
			setDesiredState(object, state, declared, result.LiveByName[declared.Name])
			validationErr := result.Version.CheckConnection(buildConnection(declared, *cmp.Or(declared.Description, new(""))))
			object.Err = cmp.Or(validationErr, errorsByID[declared.Name])
			object.Warnings = listAddressWarnings(declared)
		}
		switch err := result.UnreadableErrors[object.ID.Name]; {
		case err == nil:
		case declared != nil && declared.StoredExtra == nil:
			object.Err = fmt.Errorf("%w; declare `extra` to replace the stored one", err)
		default:
			airflowkind.MarkUnreadable(object, err)
		}
		if declared != nil {
			findExposure(declared, result.Version).Annotate(object)
		}
	}
	h.collection.SetDeclaredTeams(ctx, result.Snapshot.Objects, func(id string) *desired.Team { return state.Connections[id].Team })
	return result.Snapshot, nil
}

// Write implements reconcile.Writer.
func (h *Handler) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	version, err := h.client.GetVersion(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	return h.collection.Write(ctx, changes, func(change *reconcile.Change) (airflow.Connection, error) {
		declared := findDeclared(state, change.ID.Name, version)
		connection := buildConnection(declared, change.Description)
		connection.Team = airflow.NewTeam(change.Team)
		if slices.Contains(change.OmitFields, passwordField) {
			connection.Password = nil
		}
		if slices.Contains(change.OmitFields, extraField) {
			connection.Extra = nil
			return connection, nil
		}
		mustOmitExtra, err := findExposure(declared, version).CheckWrite(*change)
		if mustOmitExtra {
			connection.Extra = nil
		} else if len(findExtraCredentials(declared)) > 0 {
			connection.Extra = new(connection.Extra.AsSecret()) // most releases log a bulk request unmasked
		}
		return connection, err
	})
}

// findDeclared returns the connection id, with its URI read as version reads it, or nil.
func findDeclared(state *desired.State, id string, version airflow.Version) *desired.Connection {
	declared := state.Connections[id]
	if declared != nil && version.DecodesURIQuery {
		return declared.WithDecodedURIQuery()
	}
	return declared
}

func buildConnection(declared *desired.Connection, description string) airflow.Connection {
	connection := airflow.Connection{
		ID: declared.Name, Description: description, Type: declared.Type.Reveal(),
		Host: declared.Host, Port: parsePort(declared.Port), Schema: declared.Schema, Login: declared.Login, Password: declared.Password,
	}
	if declared.StoredExtra != nil {
		connection.Extra = &declared.StoredExtra.Text
	}
	return connection
}

func setDesiredState(object *reconcile.ObjectState, state *desired.State, declared *desired.Connection, live airflow.Connection) {
	object.Desired = reconcile.NewDeclaration(state, declared.Origin, declared.Spec()...)
	object.Desired.Description = declared.Description
	object.Desired.ManagedFields = listManagedFields(declared)
	if declared.StoredExtra != nil {
		object.Desired.LegacySpec = declared.LegacySpec()
	}
	if declared.Drift == desired.Keep {
		object.Desired.Value = declared.CanonicalValue()
	}
	object.ListLiveSpecs = func() [][]secret.Text { return listLiveSpecs(declared, live) }
	object.Desired.Partial = declared.StoredExtra == nil && (live.Extra == nil || !live.Extra.IsZero())
	port := newField("port", secret.Derive(formatPort(parsePort(declared.Port)), declared.Port), secret.Plain(formatPort(live.Port)))
	port.Typed = true
	object.Fields = []reconcile.Field{
		newField("type", declared.Type, secret.Plain(live.Type)),
		newField("host", declared.Host, live.Host),
		port,
		newField("schema", declared.Schema, live.Schema),
		newField("login", declared.Login, live.Login),
	}
	if declared.Password != nil {
		object.Fields = append(object.Fields, reconcile.Field{Name: passwordField, Desired: declared.Password, Live: new(secret.New("")), Hidden: true})
	}
	if declared.StoredExtra != nil {
		extra := airflowkind.Document{FieldName: extraField, Desired: *declared.StoredExtra, Live: live.Extra}
		if object.Exists && (live.Extra == nil || live.Extra.IsZero()) {
			extra.Live = reconcile.PlainValue("{}")
		} else if object.Exists && desired.NewDocument(*live.Extra).Tree == nil {
			extra.Live = new(live.Extra.AsSecret()) // without JSON keys, any part may be a secret
		}
		object.Fields = append(object.Fields, extra.Fields()...)
	}
}

// newField treats empty text as an absent value, as Airflow does.
func newField(name string, declared, live secret.Text) reconcile.Field {
	field := reconcile.Field{Name: name}
	if !declared.IsZero() {
		field.Desired = &declared
	}
	if declared.IsSecret() {
		live = live.AsSecret() // also if a secret URI no longer has this component
	}
	if !live.IsZero() {
		field.Live = &live
	}
	return field
}

func parsePort(text secret.Text) int {
	port, _ := strconv.Atoi(strings.TrimSpace(text.Reveal())) // the loader accepts only a number or empty text
	return port
}

func formatPort(port int) string {
	if port == 0 {
		return ""
	}
	return strconv.Itoa(port)
}
