package harness

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hashicorp/nomad/api"
)

const secureConfigTemplate = `
acl {
  enabled = true
}
tls {
  http                = true
  verify_https_client = true
  ca_file             = %q
  cert_file           = %q
  key_file            = %q
}
`

// StartSecureNomad starts a dedicated agent with ACLs and mutual TLS, which takes seconds.
func StartSecureNomad(tb testing.TB) *NomadAgent {
	tb.Helper()
	nomad := FindProgram(tb, "nomad")
	dir := tb.TempDir()
	for _, args := range [][]string{
		{"tls", "ca", "create"},
		{"tls", "cert", "create", "-server"},
		{"tls", "cert", "create", "-cli"},
	} {
		cmd := exec.Command(nomad, args...)
		cmd.Dir = dir
		_, err := runCommand(cmd)
		requireNoError(tb, "create certificates", err)
	}
	joinPath := func(name string) string { return filepath.Join(dir, name) }
	n := &NomadAgent{
		lab:        lab{tb, joinPath("run")},
		CACert:     joinPath("nomad-agent-ca.pem"),
		ClientCert: joinPath("global-cli-nomad.pem"),
		ClientKey:  joinPath("global-cli-nomad-key.pem"),
	}
	config := fmt.Sprintf(secureConfigTemplate, n.CACert, joinPath("global-server-nomad.pem"), joinPath("global-server-nomad-key.pem"))

	tb.Cleanup(n.Destroy)
	n.runLab([]string{
		"DAMPER_LAB_TOOLS=" + filepath.Join(getSharedLab(tb).dir, "tools"),
		"DAMPER_LAB_NOMAD_CONFIG=" + writeFile(tb, joinPath("secure.hcl"), config),
	}, "up", "nomad")
	n.createClient("https")
	token, _, err := n.Client.ACLTokens().Bootstrap(nil)
	requireNoError(tb, "bootstrap ACLs", err)
	n.Token = token.SecretID
	n.Client.SetSecretID(n.Token)
	return n
}

// NewToken creates a token on a [StartSecureNomad] agent with only the permissions of policy, which is HCL.
func (n *NomadAgent) NewToken(policy string) string {
	n.tb.Helper()
	name := rand.Text()
	_, err := n.Client.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: policy}, nil)
	requireNoError(n.tb, "create a policy", err)
	token, _, err := n.Client.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{name}}, nil)
	requireNoError(n.tb, "create a token", err)
	return token.SecretID
}
