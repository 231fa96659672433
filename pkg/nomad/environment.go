package nomad

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// DefaultAddress is the address if neither the configuration nor NOMAD_ADDR has one.
const DefaultAddress = "http://127.0.0.1:4646"

// newAPIConfig is api.DefaultConfig with getenv instead of the process environment, which the targets of one process must not share.
func newAPIConfig(getenv func(name string) string) *api.Config {
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	skipVerify, _ := strconv.ParseBool(getenv("NOMAD_SKIP_VERIFY")) // an invalid value is false, as in the Nomad CLI
	config := &api.Config{
		Address:   cmp.Or(getenv("NOMAD_ADDR"), DefaultAddress),
		Region:    getenv("NOMAD_REGION"),
		Namespace: getenv("NOMAD_NAMESPACE"),
		SecretID:  getenv("NOMAD_TOKEN"),
		TLSConfig: &api.TLSConfig{
			CACert:        getenv("NOMAD_CACERT"),
			CAPath:        getenv("NOMAD_CAPATH"),
			ClientCert:    getenv("NOMAD_CLIENT_CERT"),
			ClientKey:     getenv("NOMAD_CLIENT_KEY"),
			TLSServerName: getenv("NOMAD_TLS_SERVER_NAME"),
			Insecure:      skipVerify,
		},
	}
	if credentials := getenv("NOMAD_HTTP_AUTH"); credentials != "" {
		username, password, _ := strings.Cut(credentials, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: username, Password: password}
	}
	return config
}
