package desired

import "github.com/damper-ctl/damper/pkg/secret"

// Nomad holds the address and credentials of Nomad. Omitted settings default to the standard NOMAD_* environment variables.
type Nomad struct {
	// Address is the agent's URL.
	Address secret.Text `yaml:"address"`
	// Namespace is the default namespace of jobs, and the namespace of damper's records.
	Namespace string `yaml:"namespace"`
	// Region is the region to send requests to.
	Region string `yaml:"region"`
	// Token is the ACL token.
	Token secret.Text `yaml:"token,secret"`

	TLS `yaml:",inline"`
}
