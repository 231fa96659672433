package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// CheckState checks the objects of a valid state, which was decoded from the resolved document.
func (c *Checker) CheckState(document *yamlnode.Node, state *desired.State) {
	if c == nil {
		return
	}
	for _, section := range document.Fields {
		for _, entry := range section.Value.Fields {
			declaration := c.newScope(entry.Pos, entryKey{section.Key, entry.Key}.String())
			declaration.checkFields(desired.ExpandShortForm(section.Key, entry.Value), permittedFields[section.Key])
		}
	}
	poolOrigins := indexPoolOrigins(state)
	for pool, origin := range poolOrigins {
		declaration := c.checkDeclaration(resource.KindPool, origin)
		for _, source := range pool.ListSlotSources() {
			declaration.requireID("follows", resource.KindJob.ID(cmp.Or(source.Target.Name, source.Job)))
		}
	}
	for _, role := range state.Roles {
		c.checkRole(role)
	}
	for _, user := range state.Users {
		c.checkUser(user)
	}
	for _, variable := range state.Variables {
		c.checkVariable(variable)
	}
	for _, connection := range state.Connections {
		c.checkDeclaration(resource.KindConnection, connection.Origin)
	}
	for _, job := range state.Jobs {
		c.checkJob(state, job)
	}
	for _, program := range state.Programs {
		c.checkDeclaration(resource.KindProgram, program.Origin).checkHostQuery(state, program.Host)
	}
	posByEntry := indexEntries(document, nil)
	for _, dag := range state.DAGs {
		c.checkDAG(state, dag, posByEntry)
	}
	c.checkHostLogins(state)
	c.checkBudgets(state, poolOrigins)
}

// indexPoolOrigins attributes the pool of a port to its host, because the port may come from a value in another file.
func indexPoolOrigins(state *desired.State) map[*desired.Pool]desired.Origin {
	origins := map[*desired.Pool]desired.Origin{}
	for _, pool := range state.Pools {
		origins[pool] = pool.Origin
	}
	for _, host := range state.Hosts {
		for _, port := range host.Ports {
			origins[state.Pools[port.Pool]] = desired.Origin{Name: port.Pool, Pos: host.Pos}
		}
	}
	return origins
}

func (c *Checker) newObjectScope(kind resource.Kind, origin desired.Origin) scope {
	return c.newScope(origin.Pos, kind.ID(origin.Name).String())
}

// checkDeclaration checks the ID of an object, and returns its scope.
func (c *Checker) checkDeclaration(kind resource.Kind, origin desired.Origin) scope {
	declaration := c.newObjectScope(kind, origin)
	declaration.requirePermission(func(rule *Rule) bool { return rule.allowsID(kind.ID(origin.Name)) }, "the ID is not in `allow`")
	return declaration
}

func (c *Checker) checkVariable(variable *desired.Variable) {
	declaration := c.checkDeclaration(resource.KindVariable, variable.Origin)
	if variable.RenamedFrom != "" {
		declaration.requireID("`renamed_from` deletes", resource.KindVariable.ID(variable.RenamedFrom))
	}
	if path := variable.FilePath(); path != "" {
		declaration.requireInput(path)
	}
}

func (c *Checker) checkJob(state *desired.State, job *desired.Job) {
	declaration := c.checkDeclaration(resource.KindJob, job.Origin)
	defaultNamespace := cmp.Or(cmp.Or(state.Nomad, &desired.Nomad{}).Namespace, "default")
	if job.Name == job.ID && cmp.Or(job.Namespace, defaultNamespace) != defaultNamespace {
		declaration.requireID("the spec's namespace makes it", resource.KindJob.ID(job.Namespace+"/"+job.ID))
	}
	if job.Definition != nil {
		for _, path := range job.Definition.Files {
			declaration.requireInput(path)
		}
	}
	for _, settings := range slices.Concat(slices.Collect(maps.Values(job.ListAutoscaling()))...) {
		if settings.Pool != "" {
			declaration.requireID("follows the demand for", resource.KindPool.ID(settings.Pool))
		}
	}
}

// checkHostQuery checks every host that query matches, because a later host can change which one is selected.
// A host has no ID of its own, so the ID of its pool stands for it.
func (s scope) checkHostQuery(state *desired.State, query *desired.HostQuery) {
	if query == nil {
		return
	}
	for _, match := range state.FindHosts(query.Query) {
		host := state.Hosts[match.Name]
		s.withPos(query.Pos).requireID("matches the host "+host.Name+" of", resource.KindPool.ID(host.Pool.Name))
		s.requireTrusted(host.Pos, "the host "+host.Name)
	}
}

// checkHostLogins checks the credentials of each host that damper or Airflow logs in to, including those of `host_defaults`.
func (c *Checker) checkHostLogins(state *desired.State) {
	runsProgram := map[*desired.Host]bool{}
	for _, program := range state.Programs {
		runsProgram[program.ResolvedHost] = true
	}
	defaultPassword := expandValue(c.composed.Get("host_defaults"), c.valuesByPath).Get("password")
	for _, host := range state.Hosts {
		if !runsProgram[host] && state.Connections[host.ConnectionID()] == nil {
			continue
		}
		declaration := c.newScope(host.Pos, "hosts."+host.Name)
		if host.Password == state.HostDefaults.Password {
			declaration.checkNode(defaultPassword, host.Pos)
		}
		if path := host.KeyFile.LocalPath(); path != "" {
			declaration.withSubject(declaration.subject + ".key_file").requireSecret(reference.Reference{Prefix: reference.File, Name: path})
		}
		if host.KnownHosts != state.HostDefaults.KnownHosts {
			declaration.requireInput(host.KnownHosts.LocalPath())
		}
	}
}
