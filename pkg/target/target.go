// Package target builds the clients, handlers, leader lock, watchers and hold
// stores of one environment, and runs the operations that use them.
//
// Flags and environment variables are passed in Options, and the package has no
// global state, so one process can contain several targets.
package target

import (
	"cmp"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/planfile"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Options holds the inputs of a Target other than its configuration.
type Options struct {
	AirflowURL   AddressOverride
	NomadAddress AddressOverride
	// AllowedSSHHosts holds globs of the addresses that SSH may connect to. An
	// empty list allows every address, and the glob "none" matches no address.
	AllowedSSHHosts []string
	// ReadOnly omits all writers, and makes the clients reject write requests.
	ReadOnly bool
	// Getenv returns the value of an environment variable. If it is nil, no variable is set.
	Getenv func(name string) string
	// SecretStores resolves the references of a published workload. It may be nil.
	SecretStores reference.Stores
	// SavedPlans may be nil. Otherwise Converge makes no write that the environment's plan lacks.
	SavedPlans planfile.Plans
	// Actor names this process in the history and in locks, such as the user and the CI job.
	Actor string
	// Network replaces the connections to Airflow and Nomad. It may be nil.
	Network http.RoundTripper
	// IsOneOfSeveral is true if the process has other environments. The credentials in
	// environment variables are then sent only to the address that is specified with them.
	IsOneOfSeveral bool
	// Logger may be nil.
	Logger *zap.Logger
}

// AddressOverride is a server address that takes precedence over the
// configuration and the environment.
//
// If IsSet is true and URL is empty, the server has no address. Otherwise an
// unset variable in CI would let the configuration select where credentials are sent.
type AddressOverride struct {
	URL   string
	IsSet bool
	// URLByEnvironment takes precedence over URL.
	URLByEnvironment map[string]string
}

func (o Options) getenv(name string) string {
	if o.Getenv == nil {
		return ""
	}
	return o.Getenv(name)
}

// FingerprintKey returns the HMAC key for fingerprints of secrets, from DAMPER_FINGERPRINT_KEY.
func (o Options) FingerprintKey() reconcile.FingerprintKey {
	return reconcile.FingerprintKey(secret.New(o.getenv("DAMPER_FINGERPRINT_KEY")))
}

// Target is one environment: a desired state and the servers that it applies to.
// It is immutable and safe for concurrent use. Each operation creates its own clients.
type Target struct {
	state            *desired.State
	hasConfiguration bool
	options          Options
	// warnings describes the credentials that are withheld from the servers.
	warnings []string
}

// New returns the Target of state. If state is nil, there is no configuration,
// and options alone select the servers.
func New(state *desired.State, options Options) *Target {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	t := &Target{state: cmp.Or(state, &desired.State{}), hasConfiguration: state != nil, options: options}
	t.options.AirflowURL = options.AirflowURL.selectEnvironment(t.state.Env)
	t.options.NomadAddress = options.NomadAddress.selectEnvironment(t.state.Env)
	if options.IsOneOfSeveral {
		t.withholdForeignCredentials()
	}
	return t
}

// countDeclaredOn returns the number of declarations of the kinds that server stores.
func (t *Target) countDeclaredOn(server resource.Server) int {
	count := 0
	for _, kind := range server.Kinds() {
		count += t.state.CountDeclared(kind)
	}
	return count
}

// usesAirflow reports whether a reconcile pass must call Airflow.
func (t *Target) usesAirflow() bool {
	if t.countDeclaredOn(resource.ServerAirflow) > 0 {
		return true
	}
	// DAG files and programs can be written without Airflow, but Airflow stores their pools and holds.
	hasDependents := t.state.CountDAGFiles()+len(t.state.Programs) > 0
	return t.hasAirflowAddress() && (hasDependents || t.searchesForOrphans(t.state.Airflow != nil))
}

// usesNomad reports whether a reconcile pass must call Nomad.
func (t *Target) usesNomad() bool {
	if t.countDeclaredOn(resource.ServerNomad) > 0 {
		return true
	}
	// Without Airflow, Nomad stores the holds and the apply record of programs.
	hasDependents := len(t.state.Programs) > 0 && !t.usesAirflow()
	return t.hasNomadAddress() && (hasDependents || t.searchesForOrphans(t.state.Nomad != nil))
}

// searchesForOrphans reports whether a server without declared objects is read to
// find owned objects that are no longer declared. A server without a
// configuration section, whose address comes only from a flag or an environment
// variable, is read only if prune is true.
func (t *Target) searchesForOrphans(hasServerSection bool) bool {
	return t.state.Prune || hasServerSection && t.state.Owner != ""
}

// matchesServer reports whether selector can match a kind that server stores.
func matchesServer(selector resource.Selector, server resource.Server) bool {
	return slices.ContainsFunc(server.Kinds(), selector.MatchesKind)
}
