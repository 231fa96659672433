package reconcile

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// valueHashIterations makes guessing a secret from its fingerprint expensive, at about a millisecond for each.
const valueHashIterations = 4096

// ValueFingerprint identifies the canonical value of a kept object. Unlike a marker, it covers the
// secrets that are typed in the configuration. It covers those from references only under a FingerprintKey.
type ValueFingerprint struct {
	// Salt is set if the value contains a secret, and selects PBKDF2 instead of SHA-256.
	Salt string `json:"salt,omitempty"`
	// Template is the hash of the value with its references unresolved.
	Template string `json:"template"`
	// References is the hash of the list of references. It is empty if there are none.
	References string `json:"references,omitempty"`
	// Keyed is the HMAC of the resolved value, if it has references and there is a key.
	Keyed string `json:"keyed,omitempty"`
}

// equality is the result of a comparison that can be inconclusive.
type equality int

const (
	equalityUnknown equality = iota
	equalitySame
	equalityDifferent
)

func compareHashes(first, second string) equality {
	if first == second {
		return equalitySame
	}
	return equalityDifferent
}

func newValueFingerprint(id resource.ID, value []secret.Text, key FingerprintKey) ValueFingerprint {
	fingerprint := ValueFingerprint{References: hashReferences(value)}
	if slices.ContainsFunc(value, secret.Text.IsSecret) {
		fingerprint.Salt = computeIDChecksum(id)
	}
	fingerprint.Template = fingerprint.hashValue(value, encodeTemplate)
	if fingerprint.References != "" {
		fingerprint.Keyed = fingerprint.computeKeyed(value, key)
	}
	return fingerprint
}

// compare determines whether value is the value of the fingerprint. A nil value is unknown.
func (f ValueFingerprint) compare(value []secret.Text, key FingerprintKey) equality {
	if value == nil || f.Template == "" {
		return equalityUnknown
	}
	if keyed := f.computeKeyed(value, key); haveSameKey(f.Keyed, keyed) {
		return compareHashes(f.Keyed, keyed)
	}
	switch {
	case f.References == hashReferences(value):
		return compareHashes(f.Template, f.hashValue(value, encodeTemplate))
	case f.References == "" && !slices.ContainsFunc(value, secret.Text.IsUnresolved):
		return compareHashes(f.Template, f.hashValue(value, encodeResolved))
	}
	// Other references may resolve to the same value.
	return equalityUnknown
}

func (f ValueFingerprint) hashValue(value []secret.Text, encode func(secret.Text) string) string {
	parts := make([]string, len(value))
	for i, text := range value {
		parts[i] = encode(text)
	}
	digest := computeDigest(16, parts...)
	if f.Salt == "" {
		return digest
	}
	stretched, _ := pbkdf2.Key(sha256.New, digest, []byte(f.Salt), valueHashIterations, 8) // fails only for an invalid length
	return hex.EncodeToString(stretched)
}

func (f ValueFingerprint) computeKeyed(value []secret.Text, key FingerprintKey) string {
	secrets := make([]secret.Text, len(value))
	for i, text := range value {
		secrets[i] = text.AsSecret()
	}
	return key.Fingerprint(resource.ID{Name: f.Salt}, secrets)
}

func hashReferences(value []secret.Text) string {
	var references []string
	for _, text := range value {
		references = append(references, text.References()...)
	}
	if len(references) == 0 {
		return ""
	}
	slices.Sort(references)
	return computeDigest(8, references...)
}

func encodeTemplate(text secret.Text) string {
	if len(text.References()) == 0 {
		return encodeResolved(text)
	}
	template, _ := text.Template()
	return template
}

func encodeResolved(text secret.Text) string {
	template, _ := secret.Plain(text.Reveal()).Template()
	return template
}
