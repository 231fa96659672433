package reconcile

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

func TestValueFingerprintComparison(t *testing.T) {
	var noKey FingerprintKey
	key := FingerprintKey(secret.New("first-key"))
	otherKey := FingerprintKey(secret.New("second-key"))
	reference := secret.FromReference("${env:A}", "one")
	for _, test := range []struct {
		name              string
		stored, compared  secret.Text
		storedKey, newKey FingerprintKey
		expected          equality
	}{
		{"same text", secret.Plain("one"), secret.Plain("one"), noKey, noKey, equalitySame},
		{"other text", secret.Plain("one"), secret.Plain("two"), noKey, noKey, equalityDifferent},
		{"text made secret", secret.Plain("one"), secret.New("one"), noKey, noKey, equalitySame},
		{"secret made text", secret.New("one"), secret.Plain("one"), noKey, noKey, equalitySame},
		{"other literal secret", secret.New("one"), secret.New("two"), noKey, noKey, equalityDifferent},
		{"literal moved to a reference", secret.New("one"), reference, noKey, noKey, equalitySame},
		{"literal replaced by a reference", secret.New("two"), reference, noKey, noKey, equalityDifferent},
		{"literal replaced by an unresolved reference", secret.New("one"), secret.FromReference("${env:A}", ""), noKey, noKey, equalityUnknown},
		{"reference replaced by a literal", reference, secret.New("two"), noKey, noKey, equalityUnknown},
		{"text around a reference", reference, secret.Concat(secret.Plain("x"), reference), noKey, noKey, equalityDifferent},
		{"rotation without a key", reference, secret.FromReference("${env:A}", "two"), noKey, noKey, equalitySame},
		{"rotation with a key", reference, secret.FromReference("${env:A}", "two"), key, key, equalityDifferent},
		{"new key", reference, reference, key, otherKey, equalitySame},
		{"unresolved with a key", reference, secret.FromReference("${env:A}", ""), key, key, equalitySame},
		{"renamed reference without a key", reference, secret.FromReference("${env:B}", "one"), noKey, noKey, equalityUnknown},
		{"renamed reference with a key", reference, secret.FromReference("${env:B}", "one"), key, key, equalitySame},
		{"live text of a reference with a key", reference, secret.Plain("one"), key, key, equalitySame},
	} {
		fingerprint := newValueFingerprint(resource.KindVariable.ID("subject"), []secret.Text{test.stored}, test.storedKey)
		if actual := fingerprint.compare([]secret.Text{test.compared}, test.newKey); actual != test.expected {
			t.Errorf("%s: equality = %d, expected %d", test.name, actual, test.expected)
		}
	}
}

func TestValueFingerprintOfSecretIsSaltedAndOmitsReferencedValue(t *testing.T) {
	computeFingerprint := func(name string, text secret.Text) ValueFingerprint {
		return newValueFingerprint(resource.KindVariable.ID(name), []secret.Text{text}, FingerprintKey{})
	}
	if computeFingerprint("a", secret.New("one")).Template == computeFingerprint("b", secret.New("one")).Template {
		t.Error("one secret has the same hash in two objects")
	}
	if computeFingerprint("a", secret.FromReference("${env:A}", "one")) != computeFingerprint("a", secret.FromReference("${env:A}", "two")) {
		t.Error("the fingerprint without a key depends on the value of a reference")
	}
}

// loadDocumentFingerprints returns the fingerprints of a variable's value: that of its marker, and that of its entry in the apply record.
func loadDocumentFingerprints(server *fakeServer, value string) (string, ValueFingerprint) {
	masked := server.loadState("variables:\n  subject_secret:\n    value: " + value).Variables["subject_secret"].Stored
	ordinary := server.loadState("variables:\n  subject:\n    value: " + value).Variables["subject"].Stored
	fingerprint := newValueFingerprint(resource.KindVariable.ID("subject"), []secret.Text{ordinary.CanonicalValue(), masked.CanonicalValue()}, FingerprintKey{})
	return computeSpecFingerprint(append(ordinary.Spec(), masked.Spec()...), nil), fingerprint
}

func TestFingerprintsCoverCanonicalValue(t *testing.T) {
	for _, test := range []struct {
		first, second           string
		isSameSpec, isSameValue bool
	}{
		{`{a: 1, b: {c: 2, d: 3}}`, `{b: {d: 3, c: 2}, a: 1}`, true, true},
		{`{a: [x, é]}`, `'{ "a": ["x", "\u00e9"] }'`, true, true},
		{`[1.50, 100.0]`, `[15e-1, 1e2]`, true, true},
		{`[True, ~]`, `[true, null]`, true, true},
		{`text`, `"text"`, true, true},
		{`{a: "${env:A}", b: 1}`, `{b: 1, a: "${env:A}"}`, true, true},
		{`'{"a": "${env:A}", "b": 1}'`, `'{"b":1,"a":"${env:A}"}'`, true, true},
		{`{a: "${env:A}", b: 1}`, `'{"b": 1, "a": "${env:A}"}'`, false, true}, // a kept object then gets only a new marker
		{`{password: one, b: 1}`, `{b: 1, password: one}`, true, true},
		{`{password: one, a: "${env:A}"}`, `{a: "${env:A}", password: one}`, true, true},
		{`{password: one}`, `{password: two}`, true, false},
		{`{password: one, a: "${env:A}"}`, `{password: two, a: "${env:A}"}`, true, false},
		{`{a: "${env:A}", b: 1}`, `{a: "${env:A}", b: 2}`, false, false},
		{`[1, 2]`, `[2, 1]`, false, false},
		{`[1]`, `[1.0]`, false, false},
		{`[1]`, `["1"]`, false, false},
		{`[9007199254740993]`, `[9007199254740992]`, false, false},
		{`1.10`, `1.1`, false, false},
		{`" text"`, `text`, false, false},
	} {
		server := newFakeServer(t)
		unresolvedSpec, unresolvedValue := loadDocumentFingerprints(server, test.first)
		server.env["A"] = "resolved"
		firstSpec, firstValue := loadDocumentFingerprints(server, test.first)
		secondSpec, secondValue := loadDocumentFingerprints(server, test.second)
		if (firstSpec == secondSpec) != test.isSameSpec || (firstValue == secondValue) != test.isSameValue {
			t.Errorf("%+v: same spec = %t, same value = %t", test, firstSpec == secondSpec, firstValue == secondValue)
		}
		if unresolvedSpec != firstSpec || unresolvedValue != firstValue {
			t.Errorf("the fingerprints of %s depend on whether its references are resolved", test.first)
		}
	}
}
