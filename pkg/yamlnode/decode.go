package yamlnode

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// Decoder decodes nodes into Go values by their `yaml` struct tags. It continues
// after an error, so that Errors contains all of them. The zero Decoder is ready to use.
//
// A null leaves the zero value. Only secret.Text and *Node accept a secret. A type
// may implement Decodable, Keyed or encoding.TextUnmarshaler. The tag option
// "secret" makes a field's value secret even if it is a literal.
type Decoder struct {
	Errors          Errors
	Warnings        Errors
	SecretNodes     map[*Node]bool // the nodes that were passed to MarkSecret
	keyPath         []string
	structInfoCache map[reflect.Type]*structInfo
}

// Decodable is implemented by types that have a short form or custom validation.
// DecodeNode usually calls DecodeFields. It is also called for a null node.
type Decodable interface {
	DecodeNode(decoder *Decoder, node *Node)
}

// Keyed is implemented by map values that store their key. SetKey is called after decoding.
type Keyed interface {
	SetKey(decoder *Decoder, field Field)
}

// Decode decodes node into target.
func (d *Decoder) Decode[T any](node *Node, target *T) {
	d.decodeValue(node, reflect.ValueOf(target).Elem())
}

// DecodeFields decodes a map node into the struct target without calling the
// target's DecodeNode. It returns false if it recorded an error.
func (d *Decoder) DecodeFields[T any](node *Node, target *T) bool {
	initialErrorCount := len(d.Errors)
	d.decodeStruct(node, reflect.ValueOf(target).Elem())
	return len(d.Errors) == initialErrorCount
}

// Errorf records an error, prefixed with the key path of the value being decoded.
func (d *Decoder) Errorf(pos Pos, format string, args ...any) {
	d.Errors.Add(pos, "%s%s", d.formatKeyPath(), fmt.Sprintf(format, args...))
}

// Warnf records a warning, prefixed with the key path of the value being decoded.
func (d *Decoder) Warnf(pos Pos, format string, args ...any) {
	d.Warnings.Add(pos, "%s%s", d.formatKeyPath(), fmt.Sprintf(format, args...))
}

// MarkSecret returns a secret copy of node, and adds node to SecretNodes so that it is never printed.
func (d *Decoder) MarkSecret(node *Node) *Node {
	if d.SecretNodes == nil {
		d.SecretNodes = map[*Node]bool{}
	}
	d.SecretNodes[node] = true
	return node.AsSecret()
}

// Require records an error for each of keys that is absent or null in the map node.
func (d *Decoder) Require(node *Node, keys ...string) {
	for _, key := range keys {
		if !node.Has(key) {
			d.Errorf(node.Pos, "`%s` is required", key)
		}
	}
}

func (d *Decoder) formatKeyPath() string {
	if len(d.keyPath) == 0 {
		return ""
	}
	return strings.Join(d.keyPath, ".") + ": "
}

// checkKind reports whether node has the given kind. It records an error for any other kind except Null.
func (d *Decoder) checkKind(node *Node, kind Kind) bool {
	if node.Kind != kind && node.Kind != Null {
		d.Errorf(node.Pos, "expected %s, found %s", kind, node.Kind)
	}
	return node.Kind == kind
}

func (d *Decoder) decodeValue(node *Node, target reflect.Value) {
	if decodable, ok := reflect.TypeAssert[Decodable](target.Addr()); ok {
		decodable.DecodeNode(d, node)
		return
	}
	if node.Kind == Null {
		return
	}
	_, isTextUnmarshaler := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr())
	switch {
	case target.Type() == reflect.TypeFor[*Node]():
		target.Set(reflect.ValueOf(node))
	case isTextUnmarshaler || target.Type() == reflect.TypeFor[secret.Text]():
		d.decodeScalar(node, target)
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decodeValue(node, target.Elem())
	case target.Kind() == reflect.Struct:
		d.decodeStruct(node, target)
	case target.Kind() == reflect.Map:
		d.decodeMap(node, target)
	case target.Kind() == reflect.Slice:
		d.decodeList(node, target)
	default:
		d.decodeScalar(node, target)
	}
}

// decodeList decodes a list node into a slice. A scalar is decoded as a list of one item.
func (d *Decoder) decodeList(node *Node, target reflect.Value) {
	items := node.Items
	if node.IsScalar() {
		items = []*Node{node}
	} else if !d.checkKind(node, List) {
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, len(items)))
	for _, item := range items {
		if item.Kind != Null {
			target.Set(reflect.Append(target, d.decodeElement(item, target.Type().Elem())))
		}
	}
}

func (d *Decoder) decodeMap(node *Node, target reflect.Value) {
	if !d.checkKind(node, Map) {
		return
	}
	target.Set(reflect.MakeMapWithSize(target.Type(), len(node.Fields)))
	for _, field := range node.Fields {
		d.keyPath = append(d.keyPath, field.Key)
		element := d.decodeElement(field.Value, target.Type().Elem())
		if keyed, ok := reflect.TypeAssert[Keyed](element); ok {
			keyed.SetKey(d, field)
		}
		target.SetMapIndex(reflect.ValueOf(field.Key).Convert(target.Type().Key()), element)
		d.keyPath = d.keyPath[:len(d.keyPath)-1]
	}
}

// decodeElement decodes one element of a list or map. The result is never a nil pointer.
func (d *Decoder) decodeElement(node *Node, elementType reflect.Type) reflect.Value {
	switch {
	case elementType == reflect.TypeFor[*Node]():
		return reflect.ValueOf(node)
	case elementType.Kind() == reflect.Pointer:
		return d.decodeElement(node, elementType.Elem()).Addr()
	}
	element := reflect.New(elementType).Elem()
	d.decodeValue(node, element)
	return element
}

func (d *Decoder) decodeStruct(node *Node, target reflect.Value) {
	if !d.checkKind(node, Map) {
		return
	}
	info := d.getStructInfo(target.Type())
	for _, field := range node.Fields {
		index, ok := info.fieldIndexByKey[field.Key]
		if !ok {
			d.Errorf(field.Pos, "%s", FormatUnknownKey(field, info.keys))
			continue
		}
		if info.isSecretByKey[field.Key] {
			field.Value = d.MarkSecret(field.Value)
		}
		d.keyPath = append(d.keyPath, field.Key)
		d.decodeValue(field.Value, target.FieldByIndex(index))
		d.keyPath = d.keyPath[:len(d.keyPath)-1]
	}
}

// FormatUnknownKey returns the error message for a field whose key is not in knownKeys.
func FormatUnknownKey(field Field, knownKeys []string) string {
	if field.Value.Kind == Null && textutil.FindClosestMatch(field.Key, knownKeys) == "" {
		// {password:a} and {password: a,b} both parse part of a value as a key, so the key is not quoted.
		return "unknown key without a value; put a space after each colon, and quote a string that contains a comma"
	}
	return fmt.Sprintf("unknown key `%s`%s", field.Key, textutil.FormatSuggestion(field.Key, knownKeys))
}
