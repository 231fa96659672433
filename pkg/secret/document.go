package secret

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// Document is the JSON content of one Vault path or one SOPS file. The zero Document has no keys.
type Document struct {
	content Text
}

// NewDocument returns the Document of a JSON object.
func NewDocument(content []byte) Document { return Document{content: New(string(content))} }

// Equal reports whether both documents have the same content.
func (d Document) Equal(other Document) bool { return d.content.Reveal() == other.content.Reveal() }

// LookupKey returns the value at key, in which dots separate nested keys and list indexes. A string
// is returned verbatim, a null as "", and any other value as JSON.
func (d Document) LookupKey(key string) (value string, isFound bool) {
	encodedValue := findNestedValue(json.RawMessage(d.content.Reveal()), key)
	if encodedValue == nil {
		return "", false
	}
	if json.Unmarshal(encodedValue, &value) == nil {
		return value, true
	}
	var compactValue bytes.Buffer
	_ = json.Compact(&compactValue, encodedValue) // encodedValue has been parsed
	return compactValue.String(), true
}

// findNestedValue prefers the longest key at each level, because a key such as tls.crt may contain dots.
func findNestedValue(container json.RawMessage, key string) json.RawMessage {
	children := indexChildren(container)
	if child, exists := children[key]; exists {
		return child
	}
	for end := len(key) - 1; end > 0; end-- {
		if child, exists := children[key[:end]]; exists && key[end] == '.' {
			return findNestedValue(child, key[end+1:])
		}
	}
	return nil
}

// indexChildren returns the values of an object by key, or the items of a list by index.
func indexChildren(container json.RawMessage) map[string]json.RawMessage {
	children := map[string]json.RawMessage{}
	var items []json.RawMessage
	if json.Unmarshal(container, &children) != nil && json.Unmarshal(container, &items) == nil {
		for index, item := range items {
			children[strconv.Itoa(index)] = item
		}
	}
	return children
}
