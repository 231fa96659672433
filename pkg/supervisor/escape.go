package supervisor

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	octalEscapePattern = regexp.MustCompile(`\\0[0-3][0-7]{2}`)
	nameEscapePattern  = regexp.MustCompile(`~[0-9a-f]{2}`)
)

// encodeOctal escapes, in the syntax of printf's %b, each byte that supervisord might interpret.
func encodeOctal(text string) string {
	var encodedText strings.Builder
	for _, char := range []byte(text) {
		if char < ' ' || char > '~' || strings.IndexByte(`"%;#\`, char) >= 0 {
			fmt.Fprintf(&encodedText, `\0%03o`, char)
		} else {
			encodedText.WriteByte(char)
		}
	}
	return encodedText.String()
}

func decodeOctal(text string) string { return decodeEscapes(octalEscapePattern, 8, text) }

// encodeName escapes a program name for use as a file, section and process name.
func encodeName(name string) string {
	var encodedText strings.Builder
	for i, char := range []byte(name) {
		isAlphanumeric := 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' || '0' <= char && char <= '9'
		if isAlphanumeric || char == '_' || i > 0 && (char == '-' || char == '.') {
			encodedText.WriteByte(char)
		} else {
			fmt.Fprintf(&encodedText, "~%02x", char)
		}
	}
	return encodedText.String()
}

func decodeName(name string) string { return decodeEscapes(nameEscapePattern, 16, name) }

// decodeEscapes replaces each match of pattern, an escape character followed by a byte value in base.
func decodeEscapes(pattern *regexp.Regexp, base int, text string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		value, _ := strconv.ParseUint(match[1:], base, 8) // pattern matches only valid digits
		return string([]byte{byte(value)})
	})
}
