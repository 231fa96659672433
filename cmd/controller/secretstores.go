package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/secretstore"
)

const vaultAddressFlag = "vault-addr"

// addSecretStoreFlags makes cmd resolve ${vault:} and ${sops:}. Other commands leave them unresolved, so
// that every command that contacts Vault has the flag that pins its address.
func addSecretStoreFlags(cmd *cobra.Command) {
	cmd.Flags().String(vaultAddressFlag, "", "Vault's `URL`, or empty for none; overrides the configuration, which overrides VAULT_ADDR")
}

// configureSecretStores sets a.openSecretStores if cmd has the flags of addSecretStoreFlags.
func (a *app) configureSecretStores(cmd *cobra.Command) {
	flag := cmd.Flags().Lookup(vaultAddressFlag)
	if flag == nil {
		return
	}
	options := secretstore.Options{Getenv: os.Getenv}
	if flag.Changed {
		options.PinnedVaultAddress = new(flag.Value.String())
	}
	registry := secretstore.NewRegistry(options)
	a.openSecretStores = func(environment string) loader.SecretStores { return registry.OpenSession(cmd.Context(), environment) }
}
