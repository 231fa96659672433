package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	airflowMaxKeyLength = 250
	airflowDescription  = "A record kept by damper."
	// Airflow has no check-and-set, so every record that exists has this revision.
	airflowRevision = 1
)

// Airflow stores records as variables named damper.TABLE.KEY.
type Airflow struct{ client *airflow.Client }

// NewAirflow returns a Store that keeps records in the Airflow variables of client.
func NewAirflow(client *airflow.Client) Airflow { return Airflow{client} }

func formatAirflowKey(table, key string) string { return "damper." + table + "." + key }

// EncodeKey implements Store. Most names need no escaping, so that an operator can
// create a record in Airflow's UI.
func (Airflow) EncodeKey(table, name string) (string, bool) {
	return encodeKey(name, airflowMaxKeyLength-len(formatAirflowKey(table, "")), func(r rune) bool {
		// Proxies resolve ".." in a path, and would address another variable.
		return unicode.IsPrint(r) && (r != '.' || !strings.Contains(name, "/."))
	})
}

// Get implements Store.
func (a Airflow) Get(ctx context.Context, table, key string) (Item, error) {
	variable, err := a.client.GetVariable(ctx, formatAirflowKey(table, key))
	if errors.Is(err, airflow.ErrNotFound) {
		return Item{}, ErrNotFound
	}
	return newAirflowItem(table, variable), err
}

// List implements Store.
func (a Airflow) List(ctx context.Context, table string) ([]Item, error) {
	variables, err := a.client.ListVariablesWithPrefix(ctx, formatAirflowKey(table, ""))
	items := make([]Item, len(variables))
	for i, variable := range variables {
		items[i] = newAirflowItem(table, variable)
	}
	return items, err
}

func newAirflowItem(table string, variable airflow.Variable) Item {
	item := Item{Key: strings.TrimPrefix(variable.Key, formatAirflowKey(table, "")), Text: variable.Value.Reveal(), Revision: airflowRevision}
	if variable.Description != airflowDescription {
		item.Description = variable.Description
	}
	return item
}

// Swap implements Store. The last write wins.
func (a Airflow) Swap(ctx context.Context, table string, item Item) (uint64, error) {
	variables := []airflow.Variable{{Key: formatAirflowKey(table, item.Key), Value: secret.Plain(item.Text), Description: airflowDescription}}
	if secret.IsSensitiveName(variables[0].Key) {
		variables[0].Value = variables[0].Value.AsSecret() // selects the request whose value the audit log masks
	}
	write, fallback := a.client.UpdateVariables, a.client.CreateVariables
	if item.Revision == 0 {
		write, fallback = fallback, write
	}
	err := write(ctx, variables)[0]
	if errors.Is(err, airflow.ErrExists) || errors.Is(err, airflow.ErrNotFound) {
		err = fallback(ctx, variables)[0]
	}
	return airflowRevision, wrapAirflowError("write", variables[0].Key, err)
}

// Delete implements Store.
func (a Airflow) Delete(ctx context.Context, table string, item Item) error {
	key := formatAirflowKey(table, item.Key)
	return wrapAirflowError("delete", key, a.client.DeleteVariables(ctx, []string{key})[0])
}

func wrapAirflowError(action, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s Airflow variable %s: %w", action, key, err)
}
