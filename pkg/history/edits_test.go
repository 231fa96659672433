package history

import (
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/store"
)

func TestOmitApplyEventsTracksEachLockOfOneAccount(t *testing.T) {
	firstLock, secondLock := store.AirflowVariableKey(store.LockTable, "first"), store.AirflowVariableKey(store.LockTable, "second")
	hold := store.AirflowVariableKey(store.HoldTable, "pool/etl")
	newEvent := func(name string, isDelete bool) airflow.Event {
		return airflow.Event{Time: time.Unix(0, 0), Account: "damper", Channel: airflow.ChannelAPI, Kind: "variable", Names: []string{name}, IsDelete: isDelete}
	}
	var actual []string
	for _, event := range omitApplyEvents([]airflow.Event{
		newEvent(firstLock, false),
		newEvent(secondLock, false),
		newEvent(firstLock, true),
		newEvent("applied", false),
		newEvent(hold, false),
		newEvent(secondLock, true),
		newEvent("edited", false),
	}) {
		actual = append(actual, event.Names...)
	}
	if expected := []string{hold, "edited"}; !slices.Equal(actual, expected) {
		t.Errorf("the edits are %q, expected %q", actual, expected)
	}
}
