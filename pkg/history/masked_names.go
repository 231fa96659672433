package history

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// variableTables lists the tables whose records are Airflow variables. A key whose table is masked counts as a hold,
// so that an operator's write is listed rather than omitted.
var variableTables = []string{store.HoldTable, store.ApplyTable, store.AlertsTable, store.ProgramsTable, store.ReleaseTable, store.WorkloadTable}

// restoreNames returns event with its masked names in Names. It restores the prefix of damper's own locks and
// records, which Airflow masks if a password is a part of that prefix.
func restoreNames(event airflow.Event) airflow.Event {
	tables := variableTables
	if event.Kind == string(resource.KindPool) {
		tables = []string{store.LockTable}
	}
	for _, name := range event.MaskedNames {
		index := slices.IndexFunc(tables, func(table string) bool { return store.MayBeAirflowRecord(table, name) })
		if index >= 0 {
			name = store.AirflowVariableKey(tables[index], strings.SplitN(name, ".", 3)[2])
		}
		event.Names = append(event.Names, name)
	}
	return event
}

// maySelect reports whether only can select the object whose name in the audit log is id.Name, which may be masked.
func maySelect(only resource.Selector, id resource.ID) bool {
	if !strings.Contains(id.Name, airflow.Mask) {
		return only.Matches(id)
	}
	return len(only) == 0 || slices.ContainsFunc(only, func(selected resource.ID) bool {
		mayMatchName := resource.IsGlob(selected.Name) || airflow.MatchesMasked(id.Name, selected.Name)
		return mayMatchName && resource.MatchGlob(string(selected.Kind), string(id.Kind))
	})
}
