package store

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// Airflow 3 masks strings in a variable's JSON: under sensitive keys, and wherever a known secret occurs.
// The rules vary by release and by site, but never apply to map keys or numbers. An opaque record is therefore
//
//	{"format": 1, "gzip:PAYLOAD": 0}
//
// where PAYLOAD is the base64 of the gzipped record. The gzip checksum detects any corruption. An editable
// record also has the record's own fields, which take precedence over the payload unless they are masked.
const (
	opaqueKeyPrefix = "gzip:"
	maxOpaqueSize   = 256 << 20
)

func encodeOpaque(format int, text string) string {
	return appendPayload(fmt.Sprintf(`{"format":%d}`, format), text)
}

// appendPayload adds the payload of text to a JSON object that has at least one key.
func appendPayload(object, text string) string {
	var gzipBuffer bytes.Buffer
	writer := gzip.NewWriter(&gzipBuffer)
	_, _ = io.WriteString(writer, text) // writing to memory cannot fail
	_ = writer.Close()
	return fmt.Sprintf(`%s,"%s%s":0}`, strings.TrimSuffix(object, "}"), opaqueKeyPrefix, base64.StdEncoding.EncodeToString(gzipBuffer.Bytes()))
}

// decodeOpaque returns the record inside an opaque or editable record, and any other text unchanged.
func decodeOpaque(text string) (string, error) {
	var visibleFields map[string]json.RawMessage
	if !strings.Contains(text, opaqueKeyPrefix) || json.Unmarshal([]byte(text), &visibleFields) != nil {
		return text, nil //nolint:nilerr // the text is not an opaque record
	}
	for key := range visibleFields {
		payload, found := strings.CutPrefix(key, opaqueKeyPrefix)
		if !found {
			continue
		}
		reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(payload)))
		if err != nil {
			return "", err
		}
		recordJSON, err := io.ReadAll(io.LimitReader(reader, maxOpaqueSize))
		delete(visibleFields, key)
		if err != nil || len(visibleFields) <= 1 {
			return string(recordJSON), err
		}
		return restoreMaskedFields(visibleFields, recordJSON)
	}
	return text, nil
}

func restoreMaskedFields(visibleFields map[string]json.RawMessage, payload []byte) (string, error) {
	var originalFields map[string]json.RawMessage
	if err := json.Unmarshal(payload, &originalFields); err != nil {
		return "", err
	}
	for key, value := range visibleFields {
		if bytes.Contains(value, []byte(airflow.Mask)) && originalFields[key] != nil {
			visibleFields[key] = originalFields[key]
		}
	}
	restoredJSON, err := json.Marshal(visibleFields)
	return string(restoredJSON), err
}
