package textutil

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DecodeBOM decodes data in the encoding that its byte order mark specifies, if it has one.
func DecodeBOM(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these decoders replace invalid input and never fail
	return string(text)
}
