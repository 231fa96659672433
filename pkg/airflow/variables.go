package airflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// Variable is an Airflow variable.
type Variable struct {
	Key string
	// Value, after a read, may differ from the stored value: Airflow 3 re-serialises JSON
	// and replaces sensitive values by Mask. A secret Value is never written in a bulk request.
	Value       secret.Text
	Description string
	Team        Team
	Unreadable  bool // the server returned a null value, for example because it cannot decrypt it
}

// variableJSON declares Key before Value; in the opposite order the audit log stores a secret value in plaintext.
type variableJSON struct {
	Key         string  `json:"key"`
	Value       *string `json:"value"`
	Description string  `json:"description"`
	Team        Team    `json:"team_name,omitzero"`
}

func (j variableJSON) getKey() string { return j.Key }

func (j variableJSON) toVariable() Variable {
	return Variable{Key: j.Key, Value: toPlainText(j.Value), Description: j.Description, Team: j.Team, Unreadable: j.Value == nil}
}

func (v Variable) encodeBody() json.RawMessage {
	return marshalBody(variableJSON{Key: v.Key, Value: new(v.Value.Reveal()), Description: v.Description, Team: v.Team})
}

var variablePaginator = paginator[variableJSON]{
	rowsField: "variables",
	getKey:    variableJSON.getKey,
	requestPage: func(ctx context.Context, server *server, bounds pageRange) response {
		return server.dialect.listVariables(ctx, bounds).omitDetail()
	},
	describeCauses: describeVariableFailures,
}

// ListVariables returns every variable.
func (c *Client) ListVariables(ctx context.Context) ([]Variable, error) {
	c.hasListedVariables.Store(true)
	return c.ListVariablesWithPrefix(ctx, "")
}

// ListReadableVariables is the fallback for ListVariables after ErrServer.
func (c *Client) ListReadableVariables(ctx context.Context) (PartialList[Variable], error) {
	list, err := variablePaginator.listReadable(ctx, c)
	return convertPartialList(list, variableJSON.toVariable), err
}

// ListVariablesWithPrefix returns the variables whose keys start with prefix.
// Airflow 2 cannot filter, so there it lists all variables; concurrent calls share that list.
func (c *Client) ListVariablesWithPrefix(ctx context.Context, prefix string) ([]Variable, error) {
	rows, err := c.listCandidateVariables(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("list variables: %w", c.addKnownCause(err, describeVariableFailures))
	}
	var variables []Variable
	for _, row := range rows {
		if strings.HasPrefix(row.Key, prefix) {
			variables = append(variables, row.toVariable())
		}
	}
	return variables, nil
}

// listCandidateVariables returns a superset of the variables whose keys start with prefix.
func (c *Client) listCandidateVariables(ctx context.Context, prefix string) ([]variableJSON, error) {
	waitsForDetection := c.detectedServer.Load() == nil
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	if !version.FiltersVariablesByKey || prefix == "" || strings.Contains(prefix, `\`) {
		return c.listVariablesShared(ctx)
	}
	// Calls that all waited for version detection can share one full list, because it starts after each of those calls.
	// An undecryptable variable outside prefix fails only the full list, so a non-fatal error falls back to the filter.
	if waitsForDetection && c.hasListedVariables.Load() {
		rows, err := c.listVariablesShared(ctx)
		if err == nil || isFatalError(err) {
			return rows, err
		}
	}
	// The server evaluates the filter as ILIKE %prefix%.
	query := url.Values{"order_by": {"key"}, "variable_key_pattern": {prefix}}
	return newPathPaginator("/variables", query, "variables", variableJSON.getKey).listAll(ctx, c)
}

// listVariablesShared lists all variables. It shares the result of an in-flight call,
// unless this client has written a variable since that call started.
func (c *Client) listVariablesShared(ctx context.Context) ([]variableJSON, error) {
	listCtx := context.WithoutCancel(ctx) // one caller's cancellation must not fail the other callers
	if c.isPaced {
		listCtx = ctx // an abandoned list would continue for minutes
	}
	results := c.variableListGroup.DoChan(strconv.FormatUint(c.variableWriteVersion.Load(), 10), func() (any, error) {
		return variablePaginator.listAll(listCtx, c)
	})
	select {
	case result := <-results:
		rows, _ := result.Val.([]variableJSON)
		return rows, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// GetVariable returns one variable, or ErrNotFound.
func (c *Client) GetVariable(ctx context.Context, key string) (Variable, error) {
	row, err := c.fetchByName[variableJSON](ctx, key, Version.CheckVariableKey, func(server *server) response {
		return server.dialect.getVariable(ctx, key).omitDetail()
	})
	if err == nil && row.Key != key {
		err = newWrongObjectError()
	}
	if err != nil {
		describeCauses := func(c Capabilities) string {
			return cmp.Or(describeVariableFailures(c), "a value that Airflow cannot decrypt")
		}
		return Variable{}, fmt.Errorf("read variable %q: %w", key, c.addKnownCause(err, describeCauses))
	}
	return row.toVariable(), nil
}

// CreateVariables creates variables. On Airflow 3 an existing variable is not modified,
// and its error is ErrExists. Airflow 2 overwrites it.
func (c *Client) CreateVariables(ctx context.Context, variables []Variable) []error {
	defer c.variableWriteVersion.Add(1)
	return c.writeAll(ctx, actionCreate, "variables", variables, func(variable Variable) objectWrite {
		write := variable.newWrite(func(server *server) response { return server.dialect.createVariable(ctx, variable).omitDetail() })
		write.verifyCreated = func() (bool, error) {
			live, err := c.GetVariable(ctx, variable.Key)
			return live.Description == variable.Description && mayReadBackAs(variable.Value.Reveal(), live.Value.Reveal()), err
		}
		return write
	})
}

// mayReadBackAs reports whether a server that stores storedValue may return readValue, after masking or re-serialisation.
func mayReadBackAs(storedValue, readValue string) bool {
	return readValue == storedValue || strings.Contains(readValue, Mask) || json.Valid([]byte(storedValue)) && json.Valid([]byte(readValue))
}

// UpdateVariables sets the values and descriptions of existing variables.
func (c *Client) UpdateVariables(ctx context.Context, variables []Variable) []error {
	defer c.variableWriteVersion.Add(1)
	return c.writeAll(ctx, actionUpdate, "variables", variables, func(variable Variable) objectWrite {
		return variable.newWrite(func(server *server) response { return server.dialect.updateVariable(ctx, variable).omitDetail() })
	})
}

func (v Variable) newWrite(sendRequest requestFunc) objectWrite {
	write := objectWrite{name: v.Key, sendRequest: sendRequest, validate: func(version Version) error {
		return cmp.Or(checkResolved("value", v.Value), version.CheckVariable(v))
	}}
	write.expected = v.listResponseFields()
	if !v.Value.IsSecret() { // the bulk API copies the request body to the audit log
		write.bulkEntity = v.encodeBody()
	}
	return write.withTeam(v.Team)
}

func (v Variable) listResponseFields() responseFields {
	return responseFields{Key: &v.Key, Description: &v.Description}
}

// UpdateVariableDescriptions sets only the descriptions and teams of variables.
func (c *Client) UpdateVariableDescriptions(ctx context.Context, variables []Variable) []error {
	defer c.variableWriteVersion.Add(1)
	return c.writeAll(ctx, actionUpdate, "variables", variables, func(variable Variable) objectWrite {
		return objectWrite{
			name:     variable.Key,
			expected: variable.listResponseFields(),
			validate: func(version Version) error {
				return version.CheckVariable(Variable{Key: variable.Key, Description: variable.Description})
			},
			sendRequest: func(server *server) response {
				return server.dialect.updateVariableDescription(ctx, variable).omitDetail()
			},
		}.withTeam(variable.Team)
	})
}

// DeleteVariables deletes variables. A missing variable is not an error.
func (c *Client) DeleteVariables(ctx context.Context, keys []string) []error {
	defer c.variableWriteVersion.Add(1)
	return c.writeAll(ctx, actionDelete, "variables", keys, func(key string) objectWrite {
		return newDeleteWrite(key, Version.CheckVariableKey, func(server *server) response {
			return server.dialect.deleteVariable(ctx, key).omitDetail()
		})
	})
}

// toPlainText converts a nullable JSON string to non-secret text.
func toPlainText(value *string) secret.Text {
	if value == nil {
		return secret.Text{}
	}
	return secret.Plain(*value)
}
