package desired

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Airflow holds the address and credentials of Airflow.
type Airflow struct {
	// URL is the web server's address, including any path prefix. The default is AIRFLOW_URL.
	URL secret.Text `yaml:"url"`
	// Username is the account to log in with. The default is AIRFLOW_USERNAME.
	Username secret.Text `yaml:"username"`
	// Password is the password of `username`. The default is AIRFLOW_PASSWORD.
	Password secret.Text `yaml:"password,secret"`
	// Token is sent as a bearer token. The default is AIRFLOW_TOKEN.
	Token secret.Text `yaml:"token,secret"`
	// TokenFile is the path of a file with a bearer token. The file is reloaded when it changes.
	TokenFile Path `yaml:"token_file"`
	// ClientID is the client ID for Airflow's Keycloak auth manager.
	ClientID secret.Text `yaml:"client_id"`
	// ClientSecret is the secret of `client_id`.
	ClientSecret secret.Text `yaml:"client_secret,secret"`
	// MWAA logs in to Amazon MWAA with the AWS SDK's default credentials.
	MWAA *MWAA `yaml:"mwaa"`
	// Composer logs in to Google Cloud Composer with application default credentials.
	Composer bool `yaml:"composer"`
	// Headers are added to each request.
	Headers map[string]secret.Text `yaml:"headers,secret"`

	TLS `yaml:",inline"`
	// Timeout is the timeout of one request. The default is 30s.
	Timeout time.Duration `yaml:"timeout"`

	// ManualPause is how long an operator's pause of a DAG overrides the configuration: a duration, 0s or forever. The default is 12h.
	ManualPause *PauseDuration `yaml:"manual_pause"`
	// Accounts are the other Airflow accounts that damper runs as, such as that of CI. Their changes do not count as manual changes.
	Accounts []string `yaml:"accounts"`
}

// authMethodKeys lists the keys of each authentication method. Either of
// `username` and `password` may be omitted, and is then read from the environment.
var authMethodKeys = [][]string{{"username", "password"}, {"token"}, {"token_file"}, {"client_id", "client_secret"}, {"mwaa"}, {"composer"}}

// DecodeNode decodes the section, and checks that it sets at most one authentication method.
func (a *Airflow) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, a) {
		return
	}
	selectedKey := ""
	for _, keys := range authMethodKeys {
		i := slices.IndexFunc(keys, node.Has)
		switch {
		case i < 0, keys[i] == "composer" && !a.Composer:
		case selectedKey != "":
			decoder.Errorf(node.Get(keys[i]).Pos, "`%s` and `%s` are different authentication methods; set only one", selectedKey, keys[i])
		default:
			selectedKey = keys[i]
		}
	}
	if node.Has("client_id") || node.Has("client_secret") {
		decoder.Require(node, "client_id", "client_secret")
	}
	if node.Has("cert_file") || node.Has("key_file") {
		decoder.Require(node, "cert_file", "key_file")
	}
	if a.MWAA != nil {
		decoder.Require(node.Get("mwaa"), "environment")
	}
}

// MWAA identifies an environment of Amazon Managed Workflows for Apache Airflow.
type MWAA struct {
	// Environment is the name of the MWAA environment.
	Environment string `yaml:"environment"`
	// Region is the AWS region. The default comes from the AWS SDK's configuration.
	Region string `yaml:"region"`
}

// PauseDuration is a duration that may be Forever.
type PauseDuration time.Duration

// Forever is the maximum PauseDuration.
const Forever PauseDuration = math.MaxInt64

const defaultManualPause = PauseDuration(12 * time.Hour)

// UnmarshalText parses a duration, or "forever".
func (p *PauseDuration) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "forever") {
		*p = Forever
		return nil
	}
	duration, err := yamlnode.ParseDuration(string(text))
	if err != nil {
		return errors.New("expected a duration such as 12h, or 0s, or forever")
	}
	*p = PauseDuration(duration)
	return nil
}

// ManualPause returns how long an operator's pause of a DAG overrides the configuration.
func (s *State) ManualPause() PauseDuration {
	if s.Airflow == nil || s.Airflow.ManualPause == nil {
		return defaultManualPause
	}
	return *s.Airflow.ManualPause
}
