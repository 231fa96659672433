package yamlnode

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

func isJSONNumber(text string) bool {
	return text != "" && strings.ContainsAny(text[:1], "-0123456789") && strings.TrimSpace(text) == text && json.Valid([]byte(text))
}

// JSON returns the node as compact JSON, preserving key order and number
// literals. The result is secret or unresolved if any scalar in the node is.
func (n *Node) JSON() secret.Text {
	writer := jsonWriter{}
	writer.stringEncoder = json.NewEncoder(&writer.output)
	writer.stringEncoder.SetEscapeHTML(false)
	writer.writeNode(n)
	return secret.Derive(writer.output.String(), writer.secrets...)
}

type jsonWriter struct {
	output        bytes.Buffer
	stringEncoder *json.Encoder
	secrets       []secret.Text
}

func (w *jsonWriter) writeNode(node *Node) {
	if node.Text.IsSecret() {
		w.secrets = append(w.secrets, node.Text)
	}
	switch node.Kind {
	case Null:
		w.output.WriteString("null")
	case Number, Bool:
		text := node.Text.Reveal()
		if node.Kind == Bool {
			text = strings.ToLower(text)
		}
		w.output.WriteString(text)
	case String:
		w.writeString(node.Text.Reveal())
	case List:
		w.output.WriteByte('[')
		for i, item := range node.Items {
			w.writeSeparator(i)
			w.writeNode(item)
		}
		w.output.WriteByte(']')
	case Map:
		w.output.WriteByte('{')
		for i, field := range node.Fields {
			w.writeSeparator(i)
			w.writeString(field.Key)
			w.output.WriteByte(':')
			w.writeNode(field.Value)
		}
		w.output.WriteByte('}')
	}
}

func (w *jsonWriter) writeSeparator(index int) {
	if index > 0 {
		w.output.WriteByte(',')
	}
}

func (w *jsonWriter) writeString(text string) {
	_ = w.stringEncoder.Encode(text) // encoding a string cannot fail
	w.output.Truncate(w.output.Len() - len("\n"))
}

// Python accepts duplicate keys and unpaired surrogates, so Airflow may store such JSON.
var lenientOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func isValidJSON(text string) bool { return jsontext.Value(text).IsValid(lenientOptions...) }

// IsOversizedJSON reports whether text is valid JSON that ParseJSON refuses because it exceeds MaxNodes.
func IsOversizedJSON(text string) bool {
	return EstimateNodeCount(text) > MaxNodes && isValidJSON(text)
}

// ParseJSON parses text as JSON, preserving key order and number literals. It
// returns false if text is not valid JSON, or exceeds MaxNodes. If text is secret, so is every scalar.
func ParseJSON(text secret.Text) (*Node, bool) {
	if EstimateNodeCount(text.Reveal()) > MaxNodes || !isValidJSON(text.Reveal()) {
		return nil, false
	}
	return readJSONNode(jsontext.NewDecoder(strings.NewReader(text.Reveal()), lenientOptions...), text.IsSecret()), true
}

// readJSONNode reads one value from tokens, whose input must be valid JSON.
func readJSONNode(tokens *jsontext.Decoder, isSecret bool) *Node {
	token, _ := tokens.ReadToken()
	literal := token.String() // a token is valid only until the next read
	node := &Node{}
	switch token.Kind() {
	case jsontext.KindString:
		node.Kind = String
	case jsontext.KindNumber:
		node.Kind = Number
	case jsontext.KindTrue, jsontext.KindFalse:
		node.Kind = Bool
	case jsontext.KindBeginArray:
		node.Kind = List
		for tokens.PeekKind() != jsontext.KindEndArray {
			node.Items = append(node.Items, readJSONNode(tokens, isSecret))
		}
		_, _ = tokens.ReadToken()
	case jsontext.KindBeginObject:
		node.Kind = Map
		for tokens.PeekKind() != jsontext.KindEndObject {
			key := readJSONNode(tokens, false).Text.Reveal()
			node.Fields = append(node.Fields, Field{Key: key, Value: readJSONNode(tokens, isSecret)})
		}
		_, _ = tokens.ReadToken()
	}
	if node.IsScalar() {
		node.Text = secret.Plain(literal)
		if isSecret {
			node.Text = node.Text.AsSecret()
		}
	}
	return node
}
