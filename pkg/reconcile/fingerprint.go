package reconcile

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// hashParts returns the first digitCount hex digits of the hash of the length-prefixed parts.
func hashParts(hasher hash.Hash, digitCount int, parts ...string) string {
	var framed []byte
	for _, part := range parts {
		framed = append(binary.AppendUvarint(framed, uint64(len(part))), part...)
	}
	hasher.Write(framed)
	return hex.EncodeToString(hasher.Sum(nil))[:digitCount]
}

func computeDigest(digitCount int, parts ...string) string {
	return hashParts(sha256.New(), digitCount, parts...)
}

// SpecFingerprint returns the hash of Spec and Windows. A secret contributes only its reference, if it has
// one: markers are widely readable, and the hash of a weak password reveals the password.
func (d *Declaration) SpecFingerprint() string { return computeSpecFingerprint(d.Spec, d.Windows) }

// MatchesSpec reports whether the marker has the fingerprint of spec and windows.
func (m *Marker) MatchesSpec(spec []secret.Text, windows []string) bool {
	return m.SpecFingerprint == computeSpecFingerprint(spec, windows)
}

// wasPlainTextIn reports whether marker covers this declaration with its secrets as plain text, so that only `secret: true` was added.
func (d *Declaration) wasPlainTextIn(marker *Marker) bool {
	spec := slices.Clone(d.selectSpec(marker))
	if marker.Version != legacyMarkerVersion && d.Value != nil {
		spec = slices.Clone(d.Value)
	}
	for i, text := range spec {
		if text.IsUnresolved() {
			return false
		}
		spec[i] = secret.Plain(text.Reveal())
	}
	return marker.MatchesSpec(spec, d.Windows)
}

func computeSpecFingerprint(spec []secret.Text, windows []string) string {
	parts := make([]string, 0, len(spec)+len(windows))
	for _, text := range spec {
		template, _ := text.Template()
		parts = append(parts, template)
	}
	return computeDigest(12, append(parts, windows...)...)
}

func (d *Declaration) descriptionFingerprint() string {
	if d.Description == nil {
		return ""
	}
	return computeDigest(6, *d.Description)
}

// FingerprintKey is the HMAC key for fingerprints of secrets. It may be empty.
type FingerprintKey secret.Text

// Fingerprint returns the HMAC of the secrets among texts. It returns "" if
// the key is empty, if there is no secret, or if a secret is unresolved.
func (k FingerprintKey) Fingerprint(id resource.ID, texts []secret.Text) string {
	key := []byte(secret.Text(k).Reveal())
	if len(key) == 0 || !slices.ContainsFunc(texts, secret.Text.IsSecret) || slices.ContainsFunc(texts, secret.Text.IsUnresolved) {
		return ""
	}
	parts := []string{id.String()}
	for _, text := range texts {
		if text.IsSecret() {
			parts = append(parts, text.Reveal())
		}
	}
	// The key ID keeps a new key from being mistaken for a rotation of every secret.
	keyID := hashParts(hmac.New(sha256.New, key), 4)
	return keyID + "." + hashParts(hmac.New(sha256.New, key), 16, parts...)
}

// haveSameKey reports whether two secret fingerprints have the same key ID, and can therefore be compared.
func haveSameKey(first, second string) bool {
	firstKeyID, _, _ := strings.Cut(first, ".")
	secondKeyID, _, _ := strings.Cut(second, ".")
	return firstKeyID != "" && firstKeyID == secondKeyID
}
