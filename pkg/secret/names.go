package secret

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// sensitiveWords decide which declared values are secret, and therefore what a fingerprint
	// covers. Adding a word would change the fingerprints in stored ownership markers.
	sensitiveWords = []string{
		"access_key", "api_key", "apikey", "authorization", "connection_string", "keyfile_dict", "passphrase", "passwd",
		"password", "private_key", "proxies", "proxy", "secret", "service_account", "token",
	}
	// credentialSuffixes end the names of credentials. token_ttl and max_tokens contain such a word, but are not
	// credentials.
	credentialSuffixes = strings.Fields(`PASSWORD PASSWD PASSPHRASE SECRET TOKEN APIKEY _PW _PWD _CREDS _CREDENTIAL _CREDENTIALS _KEYFILE_DICT
		_API_KEY _ACCESS_KEY _SECRET_KEY _PRIVATE_KEY _SIGNING_KEY _ENCRYPTION_KEY _FERNET_KEY _ACCOUNT_KEY _SERVICE_KEY _MASTER_KEY
		_AUTHORIZATION _AUTH_HEADER _BEARER`)
	// ambiguousSuffixes often end the name of a credential, but also the name of a setting such as primary_key or
	// second_pass.
	ambiguousSuffixes    = strings.Fields(`_PASS _PIN _PAT _KEY _AUTH _SALT _SAS _SIG _SIGNATURE _WEBHOOK _WEBHOOK_URL _WEBHOOK_ENDPOINT _COOKIE _SENTRY_DSN`)
	nonSecretKeySuffixes = strings.Fields(`_PARTITION_KEY _SORT_KEY _FOREIGN_KEY _PRIMARY_KEY _PUBLIC_KEY _HOST_KEY _CACHE_KEY _OBJECT_KEY _S3_KEY`)
	// credentialHintPattern matches, in the result of FormatEnvName, every word that may belong to the name of a credential.
	credentialHintPattern = regexp.MustCompile(
		`PASS|PWD|PSK|SECRET|TOKEN|CRED|AUTH|KEY|PRIVATE|CERT|HOOK|COOKIE|SESSION|BEARER|LICEN[CS]E|(^|_)(PW|PIN|PAT|OTP|TOTP|MFA|JWT|DSN|SAS|SIG|SIGNATURE|SALT|SEED|NONCE|CODE|CVV)S?\d*(_|$)`)
)

// IsSensitiveName reports whether every declared value under name is secret. It follows the masking of Airflow 3.1.8.
func IsSensitiveName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(sensitiveWords, func(word string) bool { return strings.Contains(name, word) })
}

// FormatEnvName converts name to an environment variable name: apiKey and api-key both give API_KEY.
func FormatEnvName(name string) string {
	var words strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) && !unicode.IsUpper(rune(name[i-1])) {
			words.WriteByte(' ')
		}
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			r = ' '
		}
		words.WriteRune(unicode.ToUpper(r))
	}
	return strings.Join(strings.Fields(words.String()), "_")
}

func hasAnySuffix(name string, suffixes []string) bool {
	name = "_" + FormatEnvName(name)
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// HasSecretSuffix reports whether the suffix of name indicates that its value is probably a credential.
func HasSecretSuffix(name string) bool {
	isAmbiguous := hasAnySuffix(name, ambiguousSuffixes) && !hasAnySuffix(name, nonSecretKeySuffixes) && FormatEnvName(name) != "KEY"
	return isAmbiguous || hasAnySuffix(name, credentialSuffixes)
}

// IsSecretName reports whether name is sensitive or has a secret suffix.
func IsSecretName(name string) bool { return IsSensitiveName(name) || HasSecretSuffix(name) }

// suggestsCredential is the least strict test of a name: it also matches a credential's word in the middle of name.
func suggestsCredential(name string) bool {
	return IsSensitiveName(name) || credentialHintPattern.MatchString(FormatEnvName(name))
}
