package report

// Role is the leader-election state of one replica of a service.
type Role string

// The values of Role.
const (
	RoleStarting Role = "starting"
	RoleLeader   Role = "leader"   // holds the leader lock, and reconciles
	RoleStandby  Role = "standby"  // another replica holds the leader lock
	RoleSolo     Role = "solo"     // reconciles; the configuration has no leader lock
	RoleUnlocked Role = "unlocked" // reconciles without the leader lock, which is unavailable
	RoleObserver Role = "observer" // plans, and never writes
)

// Roles lists all roles.
var Roles = []Role{RoleStarting, RoleLeader, RoleStandby, RoleSolo, RoleUnlocked, RoleObserver}
