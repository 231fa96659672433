// Package resource identifies the objects that damper manages, and defines the table of their kinds.
package resource

import "slices"

// Kind is a type of object that damper converges.
type Kind string

// The values of Kind.
const (
	KindPool       Kind = "pool"
	KindVariable   Kind = "variable"
	KindConnection Kind = "connection"
	KindRole       Kind = "role"
	KindUser       Kind = "user"
	KindWorkload   Kind = "workload" // the published definition of an on-demand job or program
	KindDAGFile    Kind = "dagfile"
	KindJob        Kind = "job"
	KindProgram    Kind = "program"
	KindDAG        Kind = "dag"
)

// Server is the system that stores the objects of a kind.
type Server string

// The values of Server.
const (
	ServerAirflow    Server = "airflow"
	ServerNomad      Server = "nomad"
	ServerSupervisor Server = "supervisor"
	ServerFilesystem Server = "filesystem"
	// ServerRecordStore is Airflow or Nomad, whichever the configuration uses.
	ServerRecordStore Server = "record_store"
)

// MarkerStorage is where the objects of a kind store their ownership marker.
type MarkerStorage string

// The marker locations.
const (
	MarkerNone          MarkerStorage = ""
	MarkerInDescription MarkerStorage = "description"
	MarkerInRecord      MarkerStorage = "record"
	MarkerInFileComment MarkerStorage = "file_comment"
	// MarkerInApplyRecord is for objects without a field for a marker. Such a kind is read only
	// while the configuration declares one of its objects, or the apply record lists one.
	MarkerInApplyRecord MarkerStorage = "apply_record"
)

// KindInfo is one row of the table of kinds.
type KindInfo struct {
	Kind Kind
	// Section is the top-level configuration key that declares the kind. It is
	// empty if the objects are derived from other sections.
	Section string
	Server  Server
	// IsPrerequisite is true if DAGs need the objects in order to run. While the creation of such an object fails,
	// no DAG is unpaused and no object is deleted.
	IsPrerequisite bool
	Marker         MarkerStorage
	// IsAuditLogged is true if Airflow's audit log records the writes to the objects.
	IsAuditLogged bool
	// StoresLiveData is true if operators or tasks edit the objects in place, so that `drift: keep` protects data.
	StoresLiveData bool
}

// kindTable is in write order: each kind follows the kinds that it may depend on. Deletes use the reverse order.
var kindTable = []KindInfo{
	{Kind: KindPool, Section: "pools", Server: ServerAirflow, IsPrerequisite: true, Marker: MarkerInDescription, IsAuditLogged: true, StoresLiveData: true},
	{Kind: KindVariable, Section: "variables", Server: ServerAirflow, IsPrerequisite: true, Marker: MarkerInDescription, IsAuditLogged: true, StoresLiveData: true},
	{Kind: KindConnection, Section: "connections", Server: ServerAirflow, IsPrerequisite: true, Marker: MarkerInDescription, IsAuditLogged: true, StoresLiveData: true},
	{Kind: KindRole, Section: "roles", Server: ServerAirflow, Marker: MarkerInApplyRecord, StoresLiveData: true},
	{Kind: KindUser, Section: "users", Server: ServerAirflow, Marker: MarkerInApplyRecord, StoresLiveData: true},
	{Kind: KindWorkload, Server: ServerRecordStore, Marker: MarkerInRecord},
	{Kind: KindDAGFile, Server: ServerFilesystem, Marker: MarkerInFileComment},
	{Kind: KindJob, Section: "jobs", Server: ServerNomad, Marker: MarkerInRecord},
	{Kind: KindProgram, Section: "programs", Server: ServerSupervisor, Marker: MarkerInFileComment},
	{Kind: KindDAG, Section: "dags", Server: ServerAirflow, Marker: MarkerNone, IsAuditLogged: true},
}

// Kinds lists all kinds in write order.
var Kinds = FilterKinds(func(KindInfo) bool { return true })

// FilterKinds returns the kinds whose row satisfies match, in write order.
func FilterKinds(match func(KindInfo) bool) []Kind {
	var kinds []Kind
	for _, info := range kindTable {
		if match(info) {
			kinds = append(kinds, info.Kind)
		}
	}
	return kinds
}

// Kinds returns the kinds that the server stores, in write order.
func (s Server) Kinds() []Kind {
	return FilterKinds(func(info KindInfo) bool { return info.Server == s })
}

// Info returns the row of the kind, or the zero KindInfo if the kind is unknown or a glob.
func (k Kind) Info() KindInfo {
	index := slices.Index(Kinds, k)
	if index < 0 {
		return KindInfo{}
	}
	return kindTable[index]
}
