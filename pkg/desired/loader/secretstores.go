package loader

import (
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// SecretStores reads Vault and SOPS files for one load.
type SecretStores interface {
	reference.Stores
	desired.RotationWatcher
	// ConfigureVault is called before the first ReadVaultSecret. settings is nil without a `vault` section.
	ConfigureVault(settings *desired.Vault)
}

// openSecretStores returns the stores that the unresolved document references, or nil if it references none.
func (t *Tree) openSecretStores(document *yamlnode.Node, environment string) SecretStores {
	if t.input.OpenSecretStores == nil {
		return nil
	}
	references := reference.ListInNode(document)
	if !slices.ContainsFunc(references, reference.Reference.ReadsStore) {
		return nil
	}
	stores := t.input.OpenSecretStores(environment)
	// The errors of this decoder are reported when the whole document is resolved.
	decoder := &yamlnode.Decoder{}
	resolver := reference.NewResolver(decoder, t.reader, reference.Sources{Getenv: t.input.Getenv, Stores: sopsOnly{stores}})
	var settings *desired.Vault
	if section := document.Get("vault"); section != nil {
		resolver.SetValues(document.Get("values"))
		decoder.Decode(resolver.ResolveNode(section), &settings)
	}
	if len(decoder.Errors) > 0 {
		return nil
	}
	stores.ConfigureVault(settings)
	reference.NewResolver(decoder, t.reader, reference.Sources{Stores: stores}).Prefetch(references)
	return stores
}

// sopsOnly resolves the settings of Vault, for which Vault itself is not yet available.
type sopsOnly struct{ reference.Stores }

func (sopsOnly) ReadVaultSecret(string) (secret.Document, error) { return secret.Document{}, nil }

// excludeEncryptedFiles removes the SOPS files that a directory or a glob has loaded, because they are not configuration.
func (t *Tree) excludeEncryptedFiles() {
	isEncrypted := func(document *yamlnode.Node) bool { return document.Get("sops").Has("mac") }
	listReferencedFiles := sync.OnceValue(t.listReferencedSOPSFiles)
	for _, file := range t.files {
		if !slices.ContainsFunc(file.documents, isEncrypted) {
			continue
		}
		// Skipping an encrypted configuration file without an error would prune its objects.
		hasSection := slices.ContainsFunc(file.documents, func(document *yamlnode.Node) bool {
			return slices.ContainsFunc(yamlnode.ListKeys[File](), document.Has)
		})
		if hasSection && !listReferencedFiles()[t.reader.FileSystem().RealPath(file.path)] {
			t.errs.Add(yamlnode.Pos{File: file.path}, "the file is encrypted with SOPS, and damper does not decrypt configuration; reference its values with ${sops:FILE#KEY}")
		}
		file.documents = nil
	}
}

// listReferencedSOPSFiles returns the real path of the file of each ${sops:}, in any environment.
func (t *Tree) listReferencedSOPSFiles() map[string]bool {
	realPaths := map[string]bool{}
	for _, file := range t.files {
		for _, found := range reference.ListInNode(&yamlnode.Node{Kind: yamlnode.List, Items: file.documents}) {
			if path, _ := found.Location(); found.Prefix == reference.SOPS {
				realPaths[t.reader.FileSystem().RealPath(path)] = true
			}
		}
	}
	return realPaths
}
