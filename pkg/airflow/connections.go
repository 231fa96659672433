package airflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/damper-ctl/damper/pkg/secret"
)

// Connection is an Airflow connection. Writing an empty field clears it.
type Connection struct {
	ID          string
	Type        string
	Description string
	Host        secret.Text
	Port        int
	Schema      secret.Text
	Login       secret.Text
	Team        Team

	// Password is not modified by a write if it is nil. It is always nil after a read.
	Password *secret.Text
	// HasPassword is set by a read if the server shows whether there is a password. Airflow 2 does not.
	HasPassword *bool
	// Extra is a JSON object, and is not modified by a write if it is nil. After a read it is
	// re-serialised, with sensitive values replaced by Mask. ListConnections leaves
	// it nil on Airflow 2; GetConnection always sets it.
	Extra *secret.Text
}

type connectionJSON struct {
	ID          string  `json:"connection_id"`
	Type        string  `json:"conn_type"`
	Description string  `json:"description"`
	Host        *string `json:"host"`
	Port        *int32  `json:"port"`
	Schema      *string `json:"schema"`
	Login       *string `json:"login"`
	Password    *string `json:"password,omitempty"`
	Extra       *string `json:"extra,omitempty"`
	Team        Team    `json:"team_name,omitzero"`
}

func (j connectionJSON) toConnection(includeExtra bool, version Version) Connection {
	connection := Connection{
		ID: j.ID, Type: j.Type, Description: j.Description, Team: j.Team,
		Host: toPlainText(j.Host), Schema: toPlainText(j.Schema), Login: toPlainText(j.Login),
	}
	if j.Port != nil {
		connection.Port = int(*j.Port)
	}
	if version.ShowsPasswordPresence {
		connection.HasPassword = new(j.Password != nil && *j.Password != "")
	}
	if includeExtra {
		connection.Extra = new(toPlainText(j.Extra))
	}
	return connection
}

func (c Connection) toJSON() connectionJSON {
	fields := connectionJSON{
		ID: c.ID, Type: c.Type, Description: c.Description, Team: c.Team,
		Host: toNullable(c.Host.Reveal()), Port: toNullable(int32(c.Port)), Schema: toNullable(c.Schema.Reveal()), Login: toNullable(c.Login.Reveal()),
	}
	if c.Password != nil {
		fields.Password = toNullable(c.Password.Reveal())
	}
	if c.Extra != nil {
		fields.Extra = new(c.Extra.Reveal())
	}
	return fields
}

// toNullable returns nil for the zero value, and otherwise a pointer to value.
func toNullable[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func (c Connection) encodeBody() json.RawMessage { return marshalBody(c.toJSON()) }

var connectionPaginator = paginator[connectionJSON]{
	rowsField: "connections",
	getKey:    func(row connectionJSON) string { return row.ID },
	requestPage: func(ctx context.Context, server *server, bounds pageRange) response {
		return server.dialect.listConnections(ctx, bounds).omitDetail()
	},
	describeCauses: describeConnectionFailures,
}

// ListConnections returns every connection.
func (c *Client) ListConnections(ctx context.Context) ([]Connection, error) {
	rows, err := connectionPaginator.listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list connections: %w", c.addKnownCause(err, describeConnectionFailures))
	}
	connections := make([]Connection, len(rows))
	for i, row := range rows {
		connections[i] = c.convertListedConnection(row)
	}
	return connections, nil
}

// ListReadableConnections is the fallback for ListConnections after ErrServer.
func (c *Client) ListReadableConnections(ctx context.Context) (PartialList[Connection], error) {
	list, err := connectionPaginator.listReadable(ctx, c)
	return convertPartialList(list, c.convertListedConnection), err
}

func (c *Client) convertListedConnection(row connectionJSON) Connection {
	version := c.detectedServer.Load().version
	return row.toConnection(version.ListsConnectionExtra, version)
}

// GetConnection returns one connection, or ErrNotFound.
func (c *Client) GetConnection(ctx context.Context, id string) (Connection, error) {
	row, err := c.fetchByName[connectionJSON](ctx, id, Version.CheckConnectionID, func(server *server) response {
		return server.dialect.getConnection(ctx, id).omitDetail()
	})
	if err == nil && row.ID != id {
		err = newWrongObjectError()
	}
	if err != nil {
		return Connection{}, fmt.Errorf("read connection %q: %w", id, c.addKnownCause(err, describeConnectionFailures))
	}
	return row.toConnection(true, c.detectedServer.Load().version), nil
}

// CreateConnections creates connections. An existing connection is not modified, and its error is ErrExists.
func (c *Client) CreateConnections(ctx context.Context, connections []Connection) []error {
	return c.writeAll(ctx, actionCreate, "connections", connections, func(connection Connection) objectWrite {
		write := connection.newWrite(func(server *server) response { return server.dialect.createConnection(ctx, connection).omitDetail() })
		write.verifyCreated = func() (bool, error) {
			live, err := c.GetConnection(ctx, connection.ID)
			return live.Description == connection.Description && live.Type == connection.Type && live.Host.Reveal() == connection.Host.Reveal(), err
		}
		return write
	})
}

// UpdateConnections sets the fields of existing connections.
func (c *Client) UpdateConnections(ctx context.Context, connections []Connection) []error {
	return c.writeAll(ctx, actionUpdate, "connections", connections, func(connection Connection) objectWrite {
		return connection.newWrite(func(server *server) response { return c.updateConnection(ctx, server, connection).omitDetail() })
	})
}

// updateConnection also replaces a stored extra that the server cannot read. An update
// reads the stored extra in order to merge it, unless the new extra is null.
func (c *Client) updateConnection(ctx context.Context, server *server, connection Connection) response {
	updateResponse := server.dialect.updateConnection(ctx, connection)
	if connection.Extra == nil || !server.version.ValidatesStoredExtra || !errors.Is(updateResponse.checkError(), ErrServer) {
		return updateResponse
	}
	list, err := c.ListReadableConnections(ctx)
	if err != nil || len(list.UnreadablePositions) == 0 || slices.ContainsFunc(list.Objects, func(row Connection) bool { return row.ID == connection.ID }) {
		return updateResponse
	}
	body := marshalBody(map[string]*string{"connection_id": &connection.ID, "conn_type": &connection.Type, "extra": nil})
	clearResponse := server.rest.sendRequest(ctx, http.MethodPatch, formatObjectPath("connections", connection.ID), newUpdateMask("extra"), body)
	if clearResponse.checkError() != nil {
		return clearResponse
	}
	return server.dialect.updateConnection(ctx, connection)
}

func (c Connection) newWrite(sendRequest requestFunc) objectWrite {
	values := []secret.Text{c.Host, c.Schema, c.Login}
	if c.Password != nil {
		values = append(values, c.Password.AsSecret())
	}
	if c.Extra != nil {
		values = append(values, *c.Extra)
	}
	write := objectWrite{name: c.ID, sendRequest: sendRequest, validate: func(version Version) error {
		return cmp.Or(checkResolved("a connection field", secret.Concat(values...)), version.CheckConnection(c))
	}}
	write.expected = c.listResponseFields()
	if !slices.ContainsFunc(values, secret.Text.IsSecret) { // the bulk API copies the request body to the audit log
		write.bulkEntity = c.encodeBody()
	}
	return write.withTeam(c.Team)
}

func (c Connection) listResponseFields() responseFields {
	return responseFields{ConnectionID: &c.ID, Description: &c.Description}
}

// UpdateConnectionDescriptions sets only the descriptions and teams of connections.
func (c *Client) UpdateConnectionDescriptions(ctx context.Context, connections []Connection) []error {
	return c.writeAll(ctx, actionUpdate, "connections", connections, func(connection Connection) objectWrite {
		return objectWrite{
			name:     connection.ID,
			expected: connection.listResponseFields(),
			validate: func(version Version) error {
				return version.CheckConnection(Connection{ID: connection.ID, Description: connection.Description})
			},
			sendRequest: func(server *server) response {
				return server.dialect.updateConnectionDescription(ctx, connection).omitDetail()
			},
		}.withTeam(connection.Team)
	})
}

// DeleteConnections deletes connections. A missing connection is not an error.
func (c *Client) DeleteConnections(ctx context.Context, ids []string) []error {
	return c.writeAll(ctx, actionDelete, "connections", ids, func(id string) objectWrite {
		return newDeleteWrite(id, Version.CheckConnectionID, func(server *server) response {
			return server.dialect.deleteConnection(ctx, id).omitDetail()
		})
	})
}
