package secretstore

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/secret/vault"
)

// resolveVaultConfig applies the precedence: flag, configuration, environment.
func (o Options) resolveVaultConfig(settings *desired.Vault) (vault.Config, error) {
	address, err := o.resolveVaultAddress(settings.Address)
	if err != nil {
		return vault.Config{}, err
	}
	// The VAULT_* variables belong to the server that the operator selected. Otherwise a pull
	// request could redirect the token, and one environment's token could reach another's Vault.
	getenv := o.Getenv
	isTrusted := strings.TrimRight(address, "/") == strings.TrimRight(o.getTrustedAddress(), "/")
	if !isTrusted {
		getenv = func(string) string { return "" }
	}
	auth, err := resolveVaultAuth(settings, getenv)
	if err != nil {
		return vault.Config{}, err
	}
	if auth == (vault.Auth{}) && !isTrusted && o.Getenv("VAULT_TOKEN")+o.Getenv("VAULT_ROLE_ID") != "" {
		return vault.Config{}, errors.New("the credentials in VAULT_* are sent only to --vault-addr or VAULT_ADDR, and `vault.address` is another address; " +
			"set one of those to it, or set the credentials in `vault`")
	}
	return vault.Config{
		Address:   address,
		Namespace: cmp.Or(settings.Namespace, getenv("VAULT_NAMESPACE")),
		CAFile:    cmp.Or(string(settings.CAFile), o.Getenv("VAULT_CACERT")),
		CertFile:  cmp.Or(string(settings.CertFile), getenv("VAULT_CLIENT_CERT")),
		KeyFile:   cmp.Or(string(settings.KeyFile), getenv("VAULT_CLIENT_KEY")),
		Timeout:   settings.Timeout,
		Auth:      auth,
	}, nil
}

func (o Options) resolveVaultAddress(declaredAddress secret.Text) (string, error) {
	switch {
	case o.PinnedVaultAddress == nil && !declaredAddress.IsZero():
		return declaredAddress.Reveal(), requireResolved("vault.address", declaredAddress)
	case o.getTrustedAddress() != "":
		return o.getTrustedAddress(), nil
	case o.PinnedVaultAddress != nil:
		return "", errors.New("no address: --vault-addr is empty")
	}
	return "", errors.New("no address: set --vault-addr, `vault.address` or VAULT_ADDR")
}

func resolveVaultAuth(settings *desired.Vault, getenv func(string) string) (vault.Auth, error) {
	const defaultAppRoleMount, defaultJWTMount = "approle", "jwt"
	switch {
	case !settings.Token.IsZero():
		return vault.Auth{Token: settings.Token.Reveal()}, requireResolved("vault.token", settings.Token)
	case settings.TokenFile != "":
		return vault.Auth{TokenFile: string(settings.TokenFile)}, nil
	case settings.AppRole != nil:
		role := settings.AppRole
		auth := vault.Auth{Mount: cmp.Or(role.Mount, defaultAppRoleMount), RoleID: role.RoleID.Reveal(), SecretID: role.SecretID.Reveal()}
		return auth, requireResolved("vault.approle", secret.Concat(role.RoleID, role.SecretID))
	case settings.JWT != nil:
		return vault.Auth{Mount: cmp.Or(settings.JWT.Mount, defaultJWTMount), Role: settings.JWT.Role, JWTFile: string(settings.JWT.TokenFile)}, nil
	case getenv("VAULT_TOKEN") == "" && getenv("VAULT_ROLE_ID") != "":
		return vault.Auth{Mount: defaultAppRoleMount, RoleID: getenv("VAULT_ROLE_ID"), SecretID: getenv("VAULT_SECRET_ID")}, nil
	}
	return vault.Auth{Token: getenv("VAULT_TOKEN")}, nil
}

func requireResolved(key string, value secret.Text) error {
	if value.IsUnresolved() {
		return fmt.Errorf("`%s` needs %s, which is unset or empty", key, strings.Join(value.UnresolvedReferences(), ", "))
	}
	return nil
}
