package store

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// The table names. docs/architecture.md describes the records of each table.
const (
	AccountTable  = "account"  // read only for migration: the account name of an owner's token
	AlertsTable   = "alerts"   // alert cursors, firing alerts and delivery queues
	ApplyTable    = "apply"    // the order of applies, their history, and the last applied state of objects without a durable marker
	AppliedTable  = "applied"  // read only for migration: writes that stored no ownership marker
	HoldTable     = "hold"     // holds and freezes
	JobTable      = "job"      // the marker and the history of a Nomad job
	LeaderTable   = "leader"   // the leader lock of a service
	LockTable     = "lock"     // the apply lock in Nomad; in Airflow it is a pool with this prefix
	ProgramsTable = "programs" // the hosts that have an owner's programs
	ReleaseTable  = "release"  // released manual pauses
	RunTable      = "run"      // the progress of `damper run` for a job
	ServiceTable  = "service"  // read only for migration: when a service loaded its configuration
	WorkloadTable = "workload" // published definitions of on-demand workloads
)

// AirflowVariableKey returns the key of the variable that stores a record whose name needs no escaping.
func AirflowVariableKey(table, name string) string { return formatAirflowKey(table, name) }

// ParseAirflowVariableKey returns the name of the record of table that variableKey identifies, if any.
func ParseAirflowVariableKey(table, variableKey string) (name string, ok bool) {
	key, ok := strings.CutPrefix(variableKey, formatAirflowKey(table, ""))
	return decodeKey(key), ok
}

// MayBeAirflowRecord reports whether a key, in which Airflow may have masked parts, can be that of a record of table.
func MayBeAirflowRecord(table, maskedKey string) bool {
	segments := strings.SplitN(maskedKey, ".", 3)
	return len(segments) == 3 && airflow.MatchesMasked(segments[0]+"."+segments[1]+".", formatAirflowKey(table, ""))
}

// NomadPrefix returns the path prefix of the variables of table.
func NomadPrefix(table string) string { return formatNomadPath(table, "") }
