package desired

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// RequireAbsoluteHostPaths returns an error for each relative path that damper opens on the
// host after the configuration is loaded. A configuration that is read from a commit has no directory on the host.
func (s *State) RequireAbsoluteHostPaths() error {
	paths := map[string]Path{"dag_folder": s.DAGDirectory}
	addTLSFiles := func(section string, files TLS) {
		paths[section+".ca_file"] = files.CAFile
		paths[section+".cert_file"] = files.CertFile
		paths[section+".key_file"] = files.KeyFile
	}
	if s.Airflow != nil {
		paths["airflow.token_file"] = s.Airflow.TokenFile
		addTLSFiles("airflow", s.Airflow.TLS)
	}
	if s.Nomad != nil {
		addTLSFiles("nomad", s.Nomad.TLS)
	}
	if s.Vault != nil {
		paths["vault.token_file"] = s.Vault.TokenFile
		paths["vault.jwt.token_file"] = cmp.Or(s.Vault.JWT, &VaultJWT{}).TokenFile
		addTLSFiles("vault", s.Vault.TLS)
	}
	for name, host := range s.Hosts {
		paths["hosts."+name+".key_file"] = Path(host.KeyFile.LocalPath())
		paths["hosts."+name+".known_hosts"] = Path(host.KnownHosts.LocalPath())
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(paths)) {
		if path := string(paths[key]); path != "" && !filepath.IsAbs(path) {
			errs = append(errs, fmt.Errorf("%s: %s is a path in the repository, but damper opens it on the host; with --git, it must be absolute or start with ~/", key, path))
		}
	}
	return errors.Join(errs...)
}
