package target

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// passwordHashIterations makes it expensive to guess the login password from an HMAC in the apply record.
const passwordHashIterations = 200_000

// deriveRotationKey returns the HMAC key by which a service recognises its own secrets in the apply record.
// A hash without a key would reveal a weak secret, so the default is a credential that persists across restarts.
func (t *Target) deriveRotationKey() reconcile.FingerprintKey {
	if key := t.options.FingerprintKey(); !secret.Text(key).IsZero() {
		return key
	}
	settings := t.airflowSettings()
	getenv := t.options.getenv
	credential := cmp.Or(
		settings.Password.Reveal(), settings.Token.Reveal(), settings.ClientSecret.Reveal(), getenv("AIRFLOW_TOKEN"), getenv("AIRFLOW_PASSWORD"),
		cmp.Or(t.state.Nomad, &desired.Nomad{}).Token.Reveal(), getenv("NOMAD_TOKEN"), rand.Text(),
	)
	key, _ := pbkdf2.Key(sha256.New, credential, []byte("damper rotation key "+t.state.FullOwner()), passwordHashIterations, sha256.Size) // fails only for an invalid length
	return reconcile.FingerprintKey(secret.New(string(key)))
}
