package target

import (
	"cmp"
	"errors"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
)

// hasNomadAddress is true for a `nomad` section without `address`, which selects Nomad's default address.
func (t *Target) hasNomadAddress() bool {
	if t.options.NomadAddress.IsSet {
		return t.options.NomadAddress.URL != ""
	}
	return t.state.Nomad != nil || t.options.getenv("NOMAD_ADDR") != ""
}

func (t *Target) newNomadClient(options clientOptions) (*nomad.Client, error) {
	settings := cmp.Or(t.state.Nomad, &desired.Nomad{})
	address := settings.Address
	if override := t.options.NomadAddress; override.IsSet {
		if override.URL == "" {
			return nil, errors.New("no address for Nomad: --nomad-address " + override.describeAbsence(t.state.Env))
		}
		address = secret.Plain(override.URL)
	}
	if err := requireResolved("nomad.address", address); err != nil {
		return nil, err
	}
	return nomad.New(nomad.Config{
		Getenv:     t.options.getenv,
		Address:    address.Reveal(),
		Region:     settings.Region,
		Namespace:  settings.Namespace,
		Token:      settings.Token,
		CACert:     string(settings.CAFile),
		ClientCert: string(settings.CertFile),
		ClientKey:  string(settings.KeyFile),
		ReadOnly:   t.options.ReadOnly,
		FailFast:   options.failFast,
		Network:    t.options.Network,
	})
}

// newNomadRecordStore returns the record store in the default namespace of client.
func newNomadRecordStore(client *nomad.Client) *store.Nomad {
	return store.NewNomad(client, client.Namespace())
}
