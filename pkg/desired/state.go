// Package desired defines the typed desired State and its validation. Package
// loader builds a State from configuration files. Neither uses the network.
//
// Each configuration section is a field of State, and its type has its own
// source file. A check of one object belongs in the type's DecodeNode or SetKey.
// A check that needs other sections or files is a step of FinalizeSections.
package desired

import (
	"time"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// State is the desired state that the configuration declares for one
// environment. It is immutable after loading.
type State struct {
	// Owner identifies this configuration in ownership markers. Pruning requires it.
	Owner string `yaml:"owner"`
	// Prune deletes owned objects that are no longer declared.
	Prune bool `yaml:"prune"`
	// Drift is the default drift policy for the objects of this file or environment.
	Drift Drift `yaml:"drift"`

	// Airflow holds the address and credentials of Airflow.
	Airflow *Airflow `yaml:"airflow"`
	// Nomad holds the address and credentials of Nomad.
	Nomad *Nomad `yaml:"nomad"`
	// Vault holds the address and credentials of HashiCorp Vault.
	Vault *Vault `yaml:"vault"`

	// Pools are Airflow pools, by name.
	Pools map[string]*Pool `yaml:"pools"`
	// Variables are Airflow variables, by key.
	Variables map[string]*Variable `yaml:"variables"`
	// Connections are Airflow connections, by ID.
	Connections map[string]*Connection `yaml:"connections"`
	// Roles are roles of Airflow's FAB auth manager, by name.
	Roles map[string]*Role `yaml:"roles"`
	// Users are accounts of Airflow's FAB auth manager, by username.
	Users map[string]*User `yaml:"users"`
	// DAGs are pause rules and DAG definitions, by ID, glob or "tag:NAME".
	DAGs map[string]*DAG `yaml:"dags"`
	// Cron holds single-command DAGs, by ID. Loading also adds them to the DAGs.
	Cron map[string]*CronEntry `yaml:"cron"`
	// DAGDirectory is the output directory for generated DAG files.
	DAGDirectory Path `yaml:"dag_folder"`
	// DAGDefaults holds default arguments for DAGs with tasks or settings, and for their templates.
	DAGDefaults DAGArgs `yaml:"dag_defaults"`
	// DAGTemplates are reusable sets of DAG arguments, by name.
	DAGTemplates map[string]*DAGArgs `yaml:"dag_templates"`
	// TaskTemplates are reusable sets of task settings, by name.
	TaskTemplates map[string]*Task `yaml:"task_templates"`
	// Hosts are machines, by name. Each host, and each of its ports, also declares a pool.
	Hosts map[string]*Host `yaml:"hosts"`
	// HostDefaults holds default settings for hosts.
	HostDefaults HostSettings `yaml:"host_defaults"`
	// Jobs are Nomad jobs, by ID or by namespace/ID.
	Jobs map[string]*Job `yaml:"jobs"`
	// Programs are Supervisor programs, by name.
	Programs map[string]*Program `yaml:"programs"`
	// Supervisor configures the supervisord that runs the programs.
	Supervisor Supervisor `yaml:"supervisor"`
	// Alerts are the receivers of events, by name.
	Alerts map[string]*Receiver `yaml:"alerts"`

	// Now is the time at which windows are evaluated. See At.
	Now time.Time `yaml:"-"`
	Env string    `yaml:"-"`
	// EnvironmentNames lists all environments of the configuration, Env included.
	EnvironmentNames []string        `yaml:"-"`
	Warnings         yamlnode.Errors `yaml:"-"`
	// Secrets holds the result of each secret reference, and the secrets of imported files.
	Secrets []secret.Text `yaml:"-"`
	// SecretStores is nil unless the load has read a ${vault:} or a ${sops:}.
	SecretStores RotationWatcher `yaml:"-"`
	// HasPolicy is true if a path policy applies.
	HasPolicy bool `yaml:"-"`
	// SectionCounts holds the object count of each section, formatted as "pools 3".
	SectionCounts []string `yaml:"-"`
	// Digest is a hash of the configuration without its comments, the environment name and the --set flags.
	Digest string `yaml:"-"`
	// LegacyDigest is the digest that format 1 records have, which also covers comments.
	LegacyDigest string `yaml:"-"`
	// Revision is the git commit of the configuration.
	Revision Revision `yaml:"-"`
	// SourceFiles indexes the loaded files. It is nil unless the loader built the state.
	SourceFiles FileIndex `yaml:"-"`

	windows           []schedule.Window
	patternRules      []*DAG // glob and tag rules, in order of precedence
	generatedDAGs     []*DAG // DAGs with tasks, sorted by ID
	handWrittenDAGs   []*DAG // DAGs with settings but no tasks, sorted by ID
	generatedDAGBytes int    // estimated total size of generatedDAGs
	hostInventory     *hosts.Inventory
}

// FinalizeSections completes a State that was just decoded from root. It applies
// defaults and templates, reads referenced files with reader, adds derived
// objects, and runs the checks that span sections. Errors are added to decoder.
func (s *State) FinalizeSections(decoder *yamlnode.Decoder, root *yamlnode.Node, reader *fileset.Reader) {
	s.finalizeOwner(decoder, root)
	s.collectPoolWindows()
	s.loadVariableFiles(decoder, reader)
	s.validateVariableRenames(decoder)
	s.validateUsers(decoder)
	s.finalizeHosts(decoder)
	s.addCronDAGs(decoder)
	s.indexDAGRules()
	s.finalizeJobs(decoder, reader) // before the DAGs, whose `run` tasks are checked against the jobs' parameters
	s.finalizeGeneratedDAGs(decoder)
	s.resolveProgramHosts(decoder)
	s.validateWorkloads(decoder)
}

// putObject adds object to section, allocating the map if the configuration omits the section.
func putObject[T any](section *map[string]*T, name string, object *T) {
	if *section == nil {
		*section = map[string]*T{}
	}
	(*section)[name] = object
}
