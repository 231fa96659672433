package reconcile

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/damper-ctl/damper/pkg/resource"
)

const (
	markerVersion = 2
	// legacyMarkerVersion has fingerprints that depend on formatting, and lacks Protection, ManagedFields and Unsent.
	legacyMarkerVersion = 1

	managedFieldSeparator = "/"
)

// Protection is the `protect` setting of an object.
type Protection string

// The protections.
const (
	ProtectionDefault Protection = "" // a delete is refused if it is destructive
	ProtectionOn      Protection = "true"
	ProtectionOff     Protection = "false"
)

// Marker is an ownership marker: the owner of an object, and the fingerprints of its last applied declaration.
//
//	[damper v2 owner=data file=pools.yaml spec=5e1f0a9c77d2 check=9b1c44e0]
//
// Every version of the format keeps the brackets, the version and the checksum.
type Marker struct {
	Version   int
	Owner     string
	File      string    // relative to the file that declares the owner
	RevisedAt time.Time // only in format 1: when these fingerprints were first applied

	SpecFingerprint        string // excludes secrets
	DescriptionFingerprint string
	TeamFingerprint        string
	SecretFingerprint      string // the key ID, a dot, and the HMAC of the secrets
	// HasUnmaskedSecret is true if the server returns a secret under a name that it does not mask.
	// The live value then stays out of plans, even after it is no longer declared as secret.
	HasUnmaskedSecret bool
	// Unsent is true if the object was adopted or renamed, and damper has not sent its declared values since.
	Unsent bool

	Protection Protection
	// ManagedFields is Declaration.ManagedFields, joined by managedFieldSeparator.
	ManagedFields string
}

// Format returns the marker of object id as one line that is safe in a comment of any language.
func (m *Marker) Format(id resource.ID) string {
	var text strings.Builder
	var revision string
	if m.Version == legacyMarkerVersion {
		revision = strconv.FormatInt(m.RevisedAt.UnixMilli(), 36)
	}
	fmt.Fprintf(&text, "[damper v%d", m.Version)
	for _, attribute := range []struct{ key, value string }{
		{"owner", m.Owner},
		{"file", m.File},
		{"rev", revision},
		{"spec", m.SpecFingerprint},
		{"text", m.DescriptionFingerprint},
		{"team", m.TeamFingerprint},
		{"secret", m.SecretFingerprint},
		{"protect", string(m.Protection)},
		{"fields", m.ManagedFields},
	} {
		if attribute.value != "" {
			text.WriteString(" " + attribute.key + "=" + escapeMarkerValue(attribute.value))
		}
	}
	if m.HasUnmaskedSecret {
		text.WriteString(" private")
	}
	if m.Unsent {
		text.WriteString(" unsent")
	}
	return text.String() + " check=" + computeIDChecksum(id) + "]"
}

func escapeMarkerValue(value string) string {
	var escaped strings.Builder
	for _, char := range value {
		if unicode.IsLetter(char) || unicode.IsDigit(char) || strings.ContainsRune("-_./@", char) {
			escaped.WriteRune(char)
			continue
		}
		for _, octet := range []byte(string(char)) {
			fmt.Fprintf(&escaped, "%%%02X", octet)
		}
	}
	return escaped.String()
}

// computeIDChecksum binds a marker to its object, so that a copy on another object is ignored.
func computeIDChecksum(id resource.ID) string { return computeDigest(8, id.String()) }

var markerPattern = regexp.MustCompile(`\[damper v(\d{1,4}) ([^\[\]]*)check=([0-9a-f]+)\]`)

// SplitMarker returns text without any markers, and the marker that belongs to id, or nil.
func SplitMarker(id resource.ID, text string) (remainder string, marker *Marker) {
	var prefix strings.Builder
	offset := 0
	for _, match := range markerPattern.FindAllStringSubmatchIndex(text, -1) {
		version, attributes, checksum := text[match[2]:match[3]], text[match[4]:match[5]], text[match[6]:match[7]]
		if checksum == computeIDChecksum(id) {
			marker = parseMarker(version, attributes)
		}
		prefix.WriteString(strings.TrimSuffix(text[offset:match[0]], " "))
		offset = match[1]
	}
	return prefix.String() + text[offset:], marker
}

func parseMarker(version, attributes string) *Marker {
	marker := &Marker{}
	marker.Version, _ = strconv.Atoi(version) // markerPattern matches only digits
	for attribute := range strings.FieldsSeq(attributes) {
		key, value, _ := strings.Cut(attribute, "=")
		if unescaped, err := url.PathUnescape(value); err == nil {
			value = unescaped
		}
		switch key {
		case "owner":
			marker.Owner = value
		case "file":
			marker.File = value
		case "rev":
			milliseconds, _ := strconv.ParseInt(value, 36, 64) // a corrupt timestamp counts as the epoch
			marker.RevisedAt = time.UnixMilli(milliseconds)
		case "spec":
			marker.SpecFingerprint = value
		case "text":
			marker.DescriptionFingerprint = value
		case "team":
			marker.TeamFingerprint = value
		case "secret":
			marker.SecretFingerprint = value
		case "protect":
			marker.Protection = Protection(value)
		case "fields":
			marker.ManagedFields = value
		case "unsent":
			marker.Unsent = true
		case "private":
			marker.HasUnmaskedSecret = true
		}
	}
	return marker
}

func appendMarker(id resource.ID, description string, marker *Marker) string {
	if description == "" {
		return marker.Format(id)
	}
	return description + " " + marker.Format(id)
}
