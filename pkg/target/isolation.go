package target

import (
	"cmp"
	"fmt"
	"iter"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/alerts"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
)

// serverAccess describes where an environment gets the address and the credentials of one server.
type serverAccess struct {
	serverName string
	isUsed     bool
	// declaredAddress is the value of addressKey in the configuration.
	declaredAddress secret.Text
	addressKey      string
	override        AddressOverride
	flagName        string
	addressVariable string
	defaultAddress  string

	// credentialVariables are the environment variables that the client sends if the configuration lacks the setting.
	credentialVariables    []string
	hasDeclaredCredentials bool
	credentialKey          string
}

func (t *Target) listServerAccess() []serverAccess {
	airflowSettings := t.airflowSettings()
	nomadSettings := cmp.Or(t.state.Nomad, &desired.Nomad{})
	return []serverAccess{
		{
			serverName:             "Airflow",
			isUsed:                 t.usesAirflow() || alerts.WatchesRuns(t.state, nil),
			declaredAddress:        airflowSettings.URL,
			addressKey:             "airflow.url",
			override:               t.options.AirflowURL,
			flagName:               "--airflow-url",
			addressVariable:        "AIRFLOW_URL",
			credentialVariables:    []string{"AIRFLOW_USERNAME", "AIRFLOW_PASSWORD", "AIRFLOW_TOKEN"},
			hasDeclaredCredentials: newAirflowLogin(airflowSettings) != nil || !airflowSettings.Token.IsZero() || !airflowSettings.Password.IsZero() && !airflowSettings.Username.IsZero(),
			credentialKey:          "`airflow.username` and `airflow.password`, or `airflow.token`,",
		},
		{
			serverName:             "Nomad",
			isUsed:                 t.usesNomad(),
			declaredAddress:        nomadSettings.Address,
			addressKey:             "nomad.address",
			override:               t.options.NomadAddress,
			flagName:               "--nomad-address",
			addressVariable:        "NOMAD_ADDR",
			defaultAddress:         nomad.DefaultAddress,
			credentialVariables:    []string{"NOMAD_TOKEN", "NOMAD_HTTP_AUTH", "NOMAD_CLIENT_CERT", "NOMAD_CLIENT_KEY"},
			hasDeclaredCredentials: !nomadSettings.Token.IsZero(),
			credentialKey:          "`nomad.token`",
		},
	}
}

// resolveAddress returns the normalized address. fallbackSource is "" if the address is the environment's own.
func (t *Target) resolveAddress(access serverAccess) (address, fallbackSource string) {
	variableValue := t.options.getenv(access.addressVariable)
	switch {
	case access.override.appliesToAll(t.state.Env):
		return normalizeAddress(access.override.URL), access.flagName
	case access.override.IsSet:
		return normalizeAddress(access.override.URL), ""
	case !access.declaredAddress.IsZero():
		return normalizeAddress(access.declaredAddress.Reveal()), ""
	case variableValue != "":
		return normalizeAddress(variableValue), access.addressVariable
	}
	return access.defaultAddress, "the default address"
}

// normalizeAddress makes the usual encodings of one server's URL equal. The result is only compared, and never printed.
func normalizeAddress(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" {
		return address
	}
	hostname := strings.ToLower(parsed.Hostname())
	if hostname == "localhost" {
		hostname = "127.0.0.1"
	}
	port := cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme])
	return parsed.Scheme + "://" + net.JoinHostPort(hostname, port) + strings.TrimRight(parsed.Path, "/")
}

// withholdForeignCredentials hides the credential variables of each server whose address is not the one
// in the flag or the variable that accompanies them. Otherwise one login would be sent to the servers of all environments.
func (t *Target) withholdForeignCredentials() {
	original := t.options
	var hiddenVariables []string
	for _, access := range t.listServerAccess() {
		address, fallbackSource := t.resolveAddress(access)
		if fallbackSource != "" || address == normalizeAddress(original.getenv(access.addressVariable)) {
			continue
		}
		hiddenVariables = append(hiddenVariables, access.credentialVariables...)
		setVariables := slices.DeleteFunc(slices.Clone(access.credentialVariables), func(name string) bool { return original.getenv(name) == "" })
		if access.isUsed && len(setVariables) > 0 && !access.hasDeclaredCredentials {
			t.warnings = append(t.warnings, fmt.Sprintf("with several environments, only the %s at %s receives %s; set %s for the environment %s",
				access.serverName, access.addressVariable, strings.Join(setVariables, " and "), access.credentialKey, t.state.Env))
		}
	}
	t.options.Getenv = func(name string) string {
		if slices.Contains(hiddenVariables, name) {
			return ""
		}
		return original.getenv(name)
	}
}

// CheckFallbacks returns an error if t has no address of its own for a server, and falls back to one that another
// environment uses too. others may include t. It is iterated only if t uses a fallback.
func (t *Target) CheckFallbacks(others iter.Seq[*Target]) error {
	for i, access := range t.listServerAccess() {
		address, fallbackSource := t.resolveAddress(access)
		if !access.isUsed || fallbackSource == "" || address == "" {
			continue
		}
		for other := range others {
			otherAccess := other.listServerAccess()[i]
			otherAddress, _ := other.resolveAddress(otherAccess)
			if other.state.Env == t.state.Env || !otherAccess.isUsed || otherAddress != address {
				continue
			}
			remedy := fmt.Sprintf("set `%s` in each environment", access.addressKey)
			if access.override.IsSet {
				remedy = fmt.Sprintf("pass %s NAME=URL for each environment", access.flagName)
			}
			return fmt.Errorf("the environments %s and %s would use the same %s, because %s falls back to %s; %s",
				t.state.Env, other.state.Env, access.serverName, t.state.Env, fallbackSource, remedy)
		}
	}
	return nil
}

// Warnings describes the credentials that are withheld from the servers. The report of Converge includes them.
func (t *Target) Warnings() []string { return t.warnings }
