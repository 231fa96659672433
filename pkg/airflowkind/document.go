package airflowkind

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Document is a variable's value or a connection's extra, as declared and as the server returns it.
type Document struct {
	// Name is the variable's key, and empty for extra.
	Name      string
	FieldName string
	Desired   desired.Document
	Live      *secret.Text // nil if absent
	// Verbatim is true if the server returns JSON as stored, without re-serialising it.
	Verbatim bool
}

// Fields compares the two sides. JSON is compared key by key, regardless of whitespace
// and key order. A masked or re-serialised value is hidden, and never a difference.
func (d Document) Fields() []reconcile.Field {
	fields := d.compare()
	for i, field := range fields {
		// A credential that is typed under an ordinary key is not flagged as secret, but must not be printed either.
		if field.Desired != nil && !field.Desired.IsSecret() && secret.IsKnownCredential(d.Name+strings.TrimPrefix(field.Name, d.FieldName), field.Desired.Reveal()) {
			fields[i].Desired = new(field.Desired.AsSecret())
		}
	}
	return fields
}

func (d Document) compare() []reconcile.Field {
	differ := &documentDiffer{document: d, hasUnmaskedSecret: d.Desired.HasUnmaskedSecret()}
	var live desired.Document
	if d.Live != nil {
		live = desired.NewDocument(*d.Live)
	}
	tree := d.Desired.Tree
	isStructured := tree != nil && !tree.IsScalar() && !d.Desired.FullySecret
	if isStructured && (d.Live == nil || live.Tree != nil && live.Tree.Kind == tree.Kind) {
		differ.compareNodes(d.FieldName, tree, live.Tree)
		return differ.fields
	}
	if d.Live == nil {
		return []reconcile.Field{{Name: d.FieldName, Desired: &d.Desired.Text}}
	}
	return []reconcile.Field{differ.compareAsOneField(live.Text)}
}

type documentDiffer struct {
	document Document
	// hasUnmaskedSecret is true if a secret is declared under a non-sensitive key, so that any live value may be that secret.
	hasUnmaskedSecret bool

	fields        []reconcile.Field
	hasDifference bool
	hasHidden     bool
	hasMask       bool
}

// compareAsOneField compares text that is not JSON, is a JSON scalar, or is secret.
func (d *documentDiffer) compareAsOneField(live secret.Text) reconcile.Field {
	field := reconcile.Field{Name: d.document.FieldName, Desired: &d.document.Desired.Text, Live: &live}
	desiredText, liveText := field.Desired.Reveal(), live.Reveal()
	desiredTree, liveTree := parsePythonJSON(desiredText), parsePythonJSON(liveText)
	isScalar := desiredTree != nil && desiredTree.Kind != yamlnode.Map && desiredTree.Kind != yamlnode.List
	if desiredTree == nil || liveTree == nil || isScalar && d.document.Verbatim {
		field.Hidden = isMaskedText(liveText, desiredText)
		return field
	}
	d.compareNodes(field.Name, desiredTree, liveTree)
	if d.hasDifference {
		return field
	}
	// Tasks often use a scalar as text, and a returned 1.1 may be a stored 1.10.
	field.Hidden = d.hasHidden || isScalar && (desiredText != liveText || isFloat(desiredTree))
	// A scalar that is declared differently from how it is returned must be sent, because the stored text may be either.
	field.Reformatted = !d.document.Verbatim && !d.hasMask && (!isScalar || desiredText == liveText)
	if !field.Hidden {
		field.Live = field.Desired
	}
	return field
}

func (d *documentDiffer) compareNodes(path string, declared, live *yamlnode.Node) {
	sameKind := declared != nil && live != nil && declared.Kind == live.Kind
	switch {
	case sameKind && declared.Kind == yamlnode.Map:
		d.compareMaps(path, declared, live)
	case sameKind && declared.Kind == yamlnode.List && len(declared.Items) == len(live.Items):
		for i := range declared.Items {
			d.compareNodes(fmt.Sprintf("%s[%d]", path, i), declared.Items[i], live.Items[i])
		}
	case live == nil && declared.Kind == yamlnode.Map && slices.ContainsFunc(declared.Texts(), secret.Text.IsSecret):
		d.compareMaps(path, declared, &yamlnode.Node{}) // so that the non-secret keys can be printed
	default:
		d.compareLeaves(path, declared, live)
	}
}

func (d *documentDiffer) compareMaps(path string, declared, live *yamlnode.Node) {
	declaredByKey, liveByKey := indexByKey(declared), indexByKey(live)
	for _, key := range slices.Concat(declared.Keys(), live.Keys()) {
		if declaredByKey[key] != nil || liveByKey[key] != nil {
			d.compareNodes(path+formatPathSegment(key), declaredByKey[key], liveByKey[key])
		}
		delete(declaredByKey, key)
		delete(liveByKey, key)
	}
}

// indexByKey keeps the last value of a duplicate key, as Python does.
func indexByKey(node *yamlnode.Node) map[string]*yamlnode.Node {
	values := make(map[string]*yamlnode.Node, len(node.Fields))
	for _, field := range node.Fields {
		values[field.Key] = field.Value
	}
	return values
}

func formatPathSegment(key string) string {
	if key != "" && textutil.IsWord(key, "_-") {
		return "." + key
	}
	return "[" + strconv.Quote(key) + "]"
}

func (d *documentDiffer) compareLeaves(path string, declared, live *yamlnode.Node) {
	field := reconcile.Field{Name: path}
	if declared != nil {
		field.Desired = new(declared.JSON())
	}
	if live != nil {
		field.Live = new(live.JSON())
	}
	bothExist := declared != nil && live != nil
	isEqual := bothExist && field.Desired.Reveal() == field.Live.Reveal()
	isMasked := bothExist && isMaskedNode(live, declared)
	field.Reformatted = bothExist && !isMasked && !d.document.Verbatim
	d.hasMask = d.hasMask || isMasked
	field.Hidden = bothExist && (isMasked || !isEqual && !d.document.Verbatim && isSameNumber(live, declared))
	if !isEqual && live != nil && d.hasUnmaskedSecret {
		field.Live = new(field.Live.AsSecret())
	}
	d.hasDifference = d.hasDifference || !isEqual && !field.Hidden
	d.hasHidden = d.hasHidden || field.Hidden
	d.fields = append(d.fields, field)
}
