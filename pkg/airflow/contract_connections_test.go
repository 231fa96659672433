package airflow_test

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
)

func testConnections(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	target.runSingleAndBulk(t, "conn.a-b", func(t *testing.T, ids []string) {
		copyForEachID := func(connection airflow.Connection) []airflow.Connection {
			return mapSlice(ids, func(id string) airflow.Connection {
				connection.ID = id
				return connection
			})
		}
		assertStored := func(description string, expected airflow.Connection) {
			t.Helper()
			expected.HasPassword = selectByVersion(target.major, nil, new(false))
			actual, errsByID := client.GetEach(ctx, ids, client.GetConnection)
			assertEqual(t, "read errors", errsByID, nil)
			assertEqual(t, description, mapSlice(ids, func(id string) airflow.Connection { return actual[id] }), copyForEachID(expected))
		}
		populatedConnection := airflow.Connection{
			Type: "postgres", Description: "first", Host: newPlainText("db"), Port: 5432, Schema: newPlainText("main"), Login: newPlainText("etl"),
			Extra: new(newPlainText(`{"retryMode": "Fast"}`)),
		}
		requireNoError(t, client.CreateConnections(ctx, copyForEachID(populatedConnection))...)
		for _, err := range client.CreateConnections(ctx, copyForEachID(airflow.Connection{Type: "http"})) {
			assertError(t, err, airflow.ErrExists, "exists")
		}
		listedConnections, err := client.ListConnections(ctx)
		requireNoError(t, err)
		expected := copyForEachID(populatedConnection)[0]
		expected.Extra = selectByVersion(target.major, nil, expected.Extra)
		expected.HasPassword = selectByVersion(target.major, nil, new(false))
		assertEqual(t, "listed connections", slices.DeleteFunc(listedConnections, func(row airflow.Connection) bool { return row.ID != expected.ID }), []airflow.Connection{expected})

		requireNoError(t, client.UpdateConnectionDescriptions(ctx, copyForEachID(airflow.Connection{Description: "second"}))...)
		populatedConnection.Description = "second"
		assertStored("connections after a description update", populatedConnection)

		requireNoError(t, client.UpdateConnections(ctx, copyForEachID(airflow.Connection{Type: "http"}))...)
		assertStored("connections after clearing all fields except extra", airflow.Connection{Type: "http", Extra: populatedConnection.Extra})

		clearedConnection := airflow.Connection{Type: "http", Extra: new(newPlainText("{}"))}
		requireNoError(t, client.UpdateConnections(ctx, copyForEachID(clearedConnection))...)
		assertStored("connections after clearing extra", clearedConnection)

		requireNoError(t, client.DeleteConnections(ctx, ids)...)
		requireNoError(t, client.DeleteConnections(ctx, ids)...)
		for _, err := range client.UpdateConnections(ctx, copyForEachID(populatedConnection)) {
			assertError(t, err, airflow.ErrNotFound, "not found")
		}
	})
}

func testConnectionSecrets(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	target.runSingleAndBulk(t, "vault", func(t *testing.T, ids []string) {
		copyForEachID := func(connection airflow.Connection) []airflow.Connection {
			return mapSlice(ids, func(id string) airflow.Connection {
				connection.ID = id
				connection.Type = "http"
				return connection
			})
		}
		assertStored := func(stage, password, extra string) {
			t.Helper()
			actualPassword, actualExtra := target.getStoredSecrets(ids[0])
			assertEqual(t, "stored secrets "+stage, []string{actualPassword, actualExtra}, []string{password, extra})
		}
		const extra = `{"api_key":"key-one","in":{"token":"key-two"},"n":1.10}`
		requireNoError(t, client.CreateConnections(ctx, copyForEachID(airflow.Connection{Password: new(newSecret("pass-one")), Extra: new(newSecret(extra))}))...)
		readConnection, err := client.GetConnection(ctx, ids[0])
		requireNoError(t, err)
		maskedExtra := new(newPlainText(`{"api_key": "***", "in": {"token": "***"}, "n": 1.1}`))
		hasPassword := selectByVersion(target.major, nil, new(true))
		assertEqual(t, "connection read", readConnection, copyForEachID(airflow.Connection{HasPassword: hasPassword, Extra: maskedExtra})[0])

		assertError(t, client.UpdateConnections(ctx, []airflow.Connection{readConnection})[0], airflow.ErrUnsupported, "placeholder for a masked secret")
		requireNoError(t, client.UpdateConnections(ctx, copyForEachID(airflow.Connection{Host: newPlainText("moved")}))...)
		requireNoError(t, client.UpdateConnectionDescriptions(ctx, copyForEachID(airflow.Connection{Description: "new"}))...)
		requireNoError(t, client.UpdateConnections(ctx, copyForEachID(airflow.Connection{Password: new(newSecret(""))}))...)
		assertStored("after writes that omit them", "pass-one", extra)

		requireNoError(t, client.UpdateConnections(ctx, copyForEachID(airflow.Connection{Password: new(newSecret("pass-two")), Extra: new(newSecret(`{"api_key":"key-three"}`))}))...)
		assertStored("after a rotation", "pass-two", selectByVersion(target.major, `{"api_key":"key-three"}`, `{"api_key": "key-three"}`))
	})
}
