package airflow_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// testUnreadableRows stores, without the client's validation, each row that fails a listing.
func testUnreadableRows(t *testing.T, target backend) {
	client := target.newClient(t)
	rawClient := target.newRawClient(t, "admin")
	ctx := t.Context()

	t.Run("integer of 4301 digits", func(t *testing.T) {
		const key = "many_100_long"
		longInteger := strings.Repeat("7", 4301)
		requireNoError(t, client.CreateVariables(ctx, newVariables([]string{key}, longInteger[1:], ""))...)
		err := client.UpdateVariables(ctx, newVariables([]string{key}, longInteger, ""))[0]
		if target.major == 2 {
			requireNoError(t, err)
			return
		}
		assertError(t, err, airflow.ErrUnsupported, "more than 4300 digits")
		initialVariables, err := client.ListVariables(ctx)
		requireNoError(t, err)

		rawClient.sendRequest("PATCH /variables", `{"actions":[{"action":"update","entities":[{"key":"`+key+`","value":"`+longInteger+`"}]}]}`)
		_, err = client.ListVariables(ctx)
		assertError(t, err, airflow.ErrServer, "more than 4300 digits")
		list, err := client.ListReadableVariables(ctx)
		requireNoError(t, err)
		assertEqual(t, "unreadable positions", list.UnreadablePositions, []string{`after "many_100"`})
		assertEqual(t, "readable variable count", len(list.Objects), len(initialVariables)-1)

		requireNoError(t, client.UpdateVariables(ctx, newVariables([]string{key}, "1", ""))...)
		_, err = client.ListVariables(ctx)
		requireNoError(t, err)
	})

	t.Run("extra that is not JSON", func(t *testing.T) {
		target.addConnection("not_json", "sslmode=require")
		_, err := client.ListConnections(ctx)
		if target.major == 2 {
			requireNoError(t, err)
		} else {
			assertError(t, err, airflow.ErrServer, "cannot decrypt, or one whose `extra` is not a JSON object")
		}
		requireNoError(t, client.UpdateConnections(ctx, []airflow.Connection{{ID: "not_json", Type: "http", Extra: new(newPlainText(`{"a": 1}`))}})...)
		_, extra := target.getStoredSecrets("not_json")
		assertEqual(t, "stored extra", extra, `{"a": 1}`)
	})

	t.Run("unlimited pool", func(t *testing.T) {
		if target.profile.RendersUnlimitedSlots {
			return
		}
		rawClient.sendRequest(selectByVersion(target.major, "POST /pools", "PATCH /pools"),
			selectByVersion(target.major, `{"name":"infinite","slots":-1}`, `{"actions":[{"action":"create","entities":[{"name":"infinite","slots":-1}]}]}`))
		list, err := client.ListReadablePools(ctx)
		requireNoError(t, err)
		assertEqual(t, "unreadable pool count", len(list.UnreadablePositions), 1)
		requireNoError(t, client.UpdatePools(ctx, []airflow.Pool{{Name: "infinite", Slots: 9}})...)
		_, err = client.ListPools(ctx)
		requireNoError(t, err)
	})
}
