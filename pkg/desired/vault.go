package desired

import (
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Vault holds the address and credentials with which damper resolves ${vault:PATH#KEY}.
type Vault struct {
	// Address is the server's URL. The default is VAULT_ADDR.
	Address secret.Text `yaml:"address"`
	// Namespace is the Vault namespace. The default is VAULT_NAMESPACE.
	Namespace string `yaml:"namespace"`
	// Token is a Vault token. The default is VAULT_TOKEN, unless `address` differs from VAULT_ADDR.
	Token secret.Text `yaml:"token,secret"`
	// TokenFile is the path of a file with a Vault token, which another process may replace.
	TokenFile Path `yaml:"token_file"`
	// AppRole logs in with the AppRole auth method.
	AppRole *VaultAppRole `yaml:"approle"`
	// JWT logs in with a workload identity of Nomad, or a service account token of Kubernetes.
	JWT *VaultJWT `yaml:"jwt"`

	TLS `yaml:",inline"`
	// Timeout is the timeout of one request, with its retries. The default is 10s.
	Timeout time.Duration `yaml:"timeout"`
}

// VaultAppRole holds the credentials of the AppRole auth method.
type VaultAppRole struct {
	// RoleID identifies the role.
	RoleID secret.Text `yaml:"role_id"`
	// SecretID is the role's secret ID. It may be omitted if the role does not bind one.
	SecretID secret.Text `yaml:"secret_id,secret"`
	// Mount is the path of the auth method, without auth/. The default is approle.
	Mount string `yaml:"mount"`
}

// VaultJWT holds the settings of the JWT or the Kubernetes auth method.
type VaultJWT struct {
	// Role is the role to log in as. The default is the auth method's default role.
	Role string `yaml:"role"`
	// TokenFile is the path of the JWT. The file is read again for each login.
	TokenFile Path `yaml:"token_file"`
	// Mount is the path of the auth method, without auth/, such as jwt-nomad or kubernetes. The default is jwt.
	Mount string `yaml:"mount"`
}

// DecodeNode decodes the section, and checks that it sets at most one authentication method.
func (v *Vault) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if !decoder.DecodeFields(node, v) {
		return
	}
	methods := slices.DeleteFunc([]string{"token", "token_file", "approle", "jwt"}, func(key string) bool { return !node.Has(key) })
	if len(methods) > 1 {
		decoder.Errorf(node.Get(methods[1]).Pos, "`%s` and `%s` are different authentication methods; set only one", methods[0], methods[1])
	}
	if v.AppRole != nil {
		decoder.Require(node.Get("approle"), "role_id")
		validateAuthMount(decoder, node.Get("approle"), v.AppRole.Mount)
	}
	if v.JWT != nil {
		decoder.Require(node.Get("jwt"), "token_file")
		validateAuthMount(decoder, node.Get("jwt"), v.JWT.Mount)
	}
	if node.Has("cert_file") || node.Has("key_file") {
		decoder.Require(node, "cert_file", "key_file")
	}
	for _, text := range node.Texts() {
		if slices.ContainsFunc(text.References(), reference.IsVaultReference) {
			decoder.Errorf(node.Pos, "the settings of Vault cannot come from ${vault:}; use ${env:}, ${file:} or ${sops:}")
		}
	}
}

// validateAuthMount prevents a login request, which contains the credentials, to a path outside auth/.
func validateAuthMount(decoder *yamlnode.Decoder, method *yamlnode.Node, mount string) {
	if mount != "" && !reference.IsCanonicalVaultPath(mount) {
		decoder.Errorf(method.Get("mount").Pos, "`mount` %q must be a path such as jwt-nomad, without empty, . or .. segments", mount)
	}
}

// RotationWatcher follows the secret stores that one load has read.
type RotationWatcher interface {
	// WaitForRotation reads the stores every interval and renews Vault's token. It returns true when a
	// secret differs from that of the load, and false when ctx is canceled. It passes failures to onError.
	WaitForRotation(ctx context.Context, interval time.Duration, onError func(error)) bool
}
