package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// encodeKey keeps the runes of name that the server allows, and escapes each byte of the other runes as ~ and
// two hex digits. A key longer than maxLength bytes is truncated, and ends in ~~ and a hash of name.
func encodeKey(name string, maxLength int, isAllowed func(rune) bool) (key string, isComplete bool) {
	var encodedKey strings.Builder
	for i, char := range name {
		// Servers normalise paths, which would drop a leading, trailing or doubled slash.
		isUnsafeSlash := char == '/' && (i == 0 || i == len(name)-1 || name[i-1] == '/')
		if char != '~' && !isUnsafeSlash && isAllowed(char) {
			encodedKey.WriteRune(char)
			continue
		}
		for _, octet := range []byte(string(char)) {
			fmt.Fprintf(&encodedKey, "~%02x", octet)
		}
	}
	key = encodedKey.String()
	if key != "" && len(key) <= maxLength {
		return key, true
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "~~" + hex.EncodeToString(sum[:12])
	return strings.ToValidUTF8(key[:min(len(key), maxLength-len(suffix))], "") + suffix, false
}

var escapePattern = regexp.MustCompile(`(~[0-9a-f]{2})+`)

// decodeKey returns the name of a key that was not truncated.
func decodeKey(key string) string {
	return escapePattern.ReplaceAllStringFunc(key, func(escapes string) string {
		raw, _ := hex.DecodeString(strings.ReplaceAll(escapes, "~", "")) // escapePattern matches only hex digits
		return string(raw)
	})
}

// EncodeSensitiveName returns name, or its hex encoding if Airflow would mask the value of a record with that name.
func EncodeSensitiveName(name string) string {
	if secret.IsSensitiveName(name) {
		return "hex-" + hex.EncodeToString([]byte(name))
	}
	return name
}
