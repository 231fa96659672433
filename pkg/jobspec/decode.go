package jobspec

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// jobDecoder decodes nodes into the structs of Nomad's API package, so that an
// inline spec can set every field that the API has.
type jobDecoder struct {
	nodeDecoder *yamlnode.Decoder
	formatText  func(secret.Text) string
	// wrapMapsAsBlocks wraps each map in a driver's config in a one-element list, as
	// HCL does. Drivers require this, and a job migrated from HCL then has no diff.
	wrapMapsAsBlocks bool
	// skipsParams accepts ${params.NAME} in a field that is not a string, because its value is unknown until a run.
	skipsParams bool
}

func (d jobDecoder) decodeJob(node *yamlnode.Node) *api.Job {
	// `nomad job inspect` and `nomad job run -output` wrap the job in a `Job` key.
	if wrappedJob := node.Get("Job"); wrappedJob != nil {
		node = wrappedJob
	}
	job := &api.Job{}
	d.decodeValue(node, reflect.ValueOf(job).Elem())
	return job
}

func (d jobDecoder) decodeValue(node *yamlnode.Node, target reflect.Value) {
	switch {
	case node.Kind == yamlnode.Null:
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decodeValue(node, target.Elem())
	case target.Kind() == reflect.Interface:
		target.Set(reflect.ValueOf(d.decodeUntyped(node, d.wrapMapsAsBlocks)))
	case target.Kind() == reflect.Struct:
		d.decodeStruct(node, target)
	case target.Kind() == reflect.Map:
		d.decodeMap(node, target)
	case target.Kind() == reflect.Slice && target.Type() != reflect.TypeFor[[]byte]():
		d.decodeList(node, target)
	default:
		d.decodeScalar(node, target)
	}
}

func (d jobDecoder) checkMap(node *yamlnode.Node) bool {
	if node.Kind != yamlnode.Map {
		d.nodeDecoder.Errorf(node.Pos, "expected a map, found %s", node.Kind)
	}
	return node.Kind == yamlnode.Map
}

func (d jobDecoder) decodeStruct(node *yamlnode.Node, target reflect.Value) {
	if !d.checkMap(node) {
		return
	}
	keys := getStructKeys(target.Type())
	seenFields := map[string]yamlnode.Field{}
	for _, field := range node.Fields {
		structField, isKnown := keys.fields[normalizeKey(field.Key)]
		firstField, isDuplicate := seenFields[structField.Name]
		switch {
		case !isKnown:
			d.nodeDecoder.Errorf(field.Pos, "%s", yamlnode.FormatUnknownKey(field, keys.names))
		case isDuplicate:
			d.nodeDecoder.Errorf(field.Pos, "`%s` and `%s` at %s are the same field", field.Key, firstField.Key, firstField.Pos)
		case field.Value.Text.IsSecret() && isIdentityField(structField):
			d.nodeDecoder.Errorf(field.Value.Pos, "`%s` is displayed unredacted, so it cannot be a secret; use ${values.NAME} with --set", field.Key)
		default:
			seenFields[structField.Name] = field
			d.decodeValue(field.Value, target.FieldByIndex(structField.Index))
		}
	}
	applyHCLDefaults(target)
}

func (d jobDecoder) decodeMap(node *yamlnode.Node, target reflect.Value) {
	if !d.checkMap(node) {
		return
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, field := range node.Fields {
		element := reflect.New(target.Type().Elem()).Elem()
		d.decodeValue(field.Value, element)
		if field.Value.Kind != yamlnode.Null || element.Kind() == reflect.String {
			target.SetMapIndex(reflect.ValueOf(field.Key), element)
		}
	}
}

// decodeList decodes a list node into a slice. Any other node is decoded as a list of one item.
func (d jobDecoder) decodeList(node *yamlnode.Node, target reflect.Value) {
	items := node.Items
	if node.Kind != yamlnode.List {
		items = []*yamlnode.Node{node}
	}
	for _, item := range items {
		if item.Kind != yamlnode.Null {
			element := reflect.New(target.Type().Elem()).Elem()
			d.decodeValue(item, element)
			target.Set(reflect.Append(target, element))
		}
	}
}

func (d jobDecoder) decodeScalar(node *yamlnode.Node, target reflect.Value) {
	switch {
	case node.IsScalar() && target.Kind() == reflect.String:
		target.SetString(d.formatText(node.Text))
	case d.skipsParams && node.IsScalar() && len(ListNodeParamReferences(node)) > 0:
		if target.CanInt() && !target.OverflowInt(UnknownCount) {
			target.SetInt(UnknownCount) // a count that a run chooses has no limit
		}
	case target.Kind() == reflect.Slice:
		data, err := base64.StdEncoding.DecodeString(d.decodeAs[string](node))
		target.SetBytes(data)
		if err != nil {
			d.nodeDecoder.Errorf(node.Pos, "expected base64")
		}
	case target.Type() == reflect.TypeFor[time.Duration]():
		target.SetInt(int64(d.decodeDuration(node)))
	case target.Kind() == reflect.Bool:
		target.SetBool(d.decodeAs[bool](node))
	default:
		number := d.decodeAs[int64](node)
		switch {
		case target.CanInt() && !target.OverflowInt(number):
			target.SetInt(number)
		case target.CanUint() && number >= 0 && !target.OverflowUint(uint64(number)):
			target.SetUint(uint64(number))
		default:
			d.nodeDecoder.Errorf(node.Pos, "number is out of range for %s", target.Kind())
		}
	}
}

// decodeDuration also accepts an integer number of nanoseconds, as in Nomad's JSON. It
// rejects a value below a millisecond, which was probably meant as seconds.
func (d jobDecoder) decodeDuration(node *yamlnode.Node) time.Duration {
	if nanoseconds, err := strconv.ParseInt(node.Text.String(), 10, 64); err == nil && time.Duration(nanoseconds) >= time.Millisecond {
		return time.Duration(nanoseconds)
	}
	return d.decodeAs[time.Duration](node)
}

func (d jobDecoder) decodeAs[T any](node *yamlnode.Node) (value T) {
	d.nodeDecoder.Decode(node, &value)
	return value
}

// decodeUntyped decodes driver or plugin configuration, which has no schema in Nomad's API.
func (d jobDecoder) decodeUntyped(node *yamlnode.Node, wrapAsBlock bool) any {
	switch node.Kind {
	case yamlnode.Null:
		return nil
	case yamlnode.List:
		items := make([]any, len(node.Items))
		for i, item := range node.Items {
			items[i] = d.decodeUntyped(item, false)
		}
		return items
	case yamlnode.Map:
		entries := make(map[string]any, len(node.Fields))
		for _, field := range node.Fields {
			entries[field.Key] = d.decodeUntyped(field.Value, d.wrapMapsAsBlocks)
		}
		if wrapAsBlock {
			return []any{entries}
		}
		return entries
	default:
		if literal, ok := formatLiteral(node.Kind, d.formatText(node.Text)); ok {
			return json.RawMessage(literal)
		}
		return d.formatText(node.Text)
	}
}
