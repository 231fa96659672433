package export

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// newEntry returns an entry for an object, and its description without the ownership
// marker. It returns nil if the object is not selected or cannot be declared.
func (e Exporter) newEntry(section *section, name, description string, validationErr error) (*entry, string) {
	id := section.kind.ID(name)
	description, marker := reconcile.SplitMarker(id, description)
	switch {
	case !e.Only.Matches(id):
	case strings.TrimSpace(name) == "" || strings.ContainsFunc(name, unicode.IsControl):
		section.omitObject(name, "damper cannot manage an object of that name")
	case validationErr != nil:
		section.omitObject(name, validationErr.Error())
	case marker != nil && marker.HasUnmaskedSecret:
		section.omitObject(name, "the ownership marker records that the value is secret")
	case marker != nil && marker.Owner != "":
		return &entry{comments: []string{"Managed by " + marker.Owner + "."}}, description
	default:
		return &entry{}, description
	}
	return nil, ""
}

func (e *entry) setDescription(description string) {
	if secret.IsLikelyCredential("", description) {
		e.addComment("Left out its description, which may hold a secret. It stays as it is.")
		return
	}
	e.setString("description", description)
}

func (e Exporter) readPools(ctx context.Context, section *section) error {
	pools, version, err := listWithVersion(ctx, e.Airflow, e.Airflow.ListPools)
	for _, pool := range pools {
		if strings.HasPrefix(pool.Name, desired.LockPoolPrefix) {
			continue
		}
		entry, description := e.newEntry(section, pool.Name, pool.Description, version.CheckPool(pool))
		if entry == nil {
			continue
		}
		entry.setField("slots", newLiteralNode(pool.Slots))
		if pool.IncludeDeferred {
			entry.setField("include_deferred", newLiteralNode(true))
		}
		if pool.Name != desired.DefaultPool {
			entry.setDescription(description)
			entry.setString("team", pool.Team.Name)
		}
		section.addEntry(pool.Name, entry, "slots")
	}
	return err
}

// nonFiniteNumberPattern matches the literals that Python's JSON parser accepts and Go's rejects.
var nonFiniteNumberPattern = regexp.MustCompile(`\b(NaN|Infinity)\b`)

func (e Exporter) readVariables(ctx context.Context, section *section) error {
	variables, version, err := listWithVersion(ctx, e.Airflow, e.Airflow.ListVariables)
	if err != nil {
		return err
	}
	keptMarkersByKey, err := e.readKeptMarkers(ctx, variables)
	if err != nil {
		return err
	}
	for _, variable := range variables {
		if strings.HasPrefix(variable.Key, desired.RecordPrefix) {
			continue
		}
		keptMarkers := keptMarkersByKey[variable.Key]
		entry, description := e.newEntry(section, variable.Key, variable.Description, version.CheckVariableKey(variable.Key))
		switch {
		case entry == nil:
		case slices.ContainsFunc(keptMarkers, func(marker *reconcile.Marker) bool { return marker.HasUnmaskedSecret }):
			section.omitObject(variable.Key, "the apply record shows that the value is secret")
		case variable.Unreadable:
			section.omitObject(variable.Key, "Airflow returns no value for it")
		case !version.ReturnsVariablesVerbatim() && mayReplaceStoredDigits(variable):
			section.omitObject(variable.Key, "Airflow re-serialises the number, and applying that text could change the stored digits")
		default:
			value := entry.setVariableValue(variable, version.ReturnsVariablesVerbatim())
			if isEditOfKeptValue(value, keptMarkers) {
				section.omitObject(variable.Key, "it has `drift: keep` and another declared value; applying the live value as an edit would overwrite later writes")
				continue
			}
			entry.setDescription(description)
			entry.setString("team", variable.Team.Name)
			section.addEntry(variable.Key, entry, "value")
		}
	}
	return nil
}

// readKeptMarkers returns the markers of the kept variables, by key. A task that sets a
// variable erases its marker, so the result then has the copy from each apply record.
func (e Exporter) readKeptMarkers(ctx context.Context, variables []airflow.Variable) (map[string][]*reconcile.Marker, error) {
	if !slices.ContainsFunc(variables, func(variable airflow.Variable) bool { return strings.HasPrefix(variable.Key, desired.RecordPrefix) }) {
		return nil, nil
	}
	records, err := applyrecord.NewAirflow(e.Airflow, "").ListAll(ctx)
	markersByKey := map[string][]*reconcile.Marker{}
	for _, variable := range variables {
		id := resource.KindVariable.ID(variable.Key)
		_, liveMarker := reconcile.SplitMarker(id, variable.Description)
		for _, record := range records {
			lastApplied, _ := record.Find(id)
			if _, recordedMarker := reconcile.SplitMarker(id, lastApplied.Marker); recordedMarker != nil {
				markersByKey[variable.Key] = append(markersByKey[variable.Key], cmp.Or(liveMarker, recordedMarker))
			}
		}
	}
	return markersByKey, err
}

// isEditOfKeptValue reports whether declaring value would change the last applied value of one of keptMarkers.
// It is false for a value with a secret, which is exported as a reference and is not written while that is unset.
func isEditOfKeptValue(value *yamlnode.Node, keptMarkers []*reconcile.Marker) bool {
	text := value.Text
	if !value.IsScalar() {
		text = value.JSON()
	}
	return !text.IsSecret() && slices.ContainsFunc(keptMarkers, func(marker *reconcile.Marker) bool {
		// A format 1 marker covers the text as declared.
		return !marker.MatchesSpec([]secret.Text{desired.NewDocument(text).CanonicalValue()}, nil) && !marker.MatchesSpec([]secret.Text{text}, nil)
	})
}

// floatPattern matches a floating-point number as Python serialises it.
var floatPattern = regexp.MustCompile(`^(-?\d+[.e][\de+-]+|-?Infinity|NaN)$`)

// mayReplaceStoredDigits reports whether a variable is a float that was last applied as other text than Airflow returns.
// The exported text would count as an edit of the declaration, so an apply would send it.
func mayReplaceStoredDigits(variable airflow.Variable) bool {
	_, marker := reconcile.SplitMarker(resource.KindVariable.ID(variable.Key), variable.Description)
	text := variable.Value.Reveal()
	return marker != nil && floatPattern.MatchString(text) && !marker.MatchesSpec([]secret.Text{secret.Plain(text)}, nil)
}

// setVariableValue writes a JSON value as YAML structure, and any other value as a string. If isVerbatim
// is true, the variable has the stored text, and structure is used only if it encodes to that text.
// It returns the node that it writes.
func (e *entry) setVariableValue(variable airflow.Variable, isVerbatim bool) *yamlnode.Node {
	text := variable.Value.Reveal()
	node := newStringNode(text)
	tree, isJSON := yamlnode.ParseJSON(secret.Plain(text))
	isStructured := isJSON && tree.Kind != yamlnode.String && tree.Kind != yamlnode.Null
	if isStructured && (!isVerbatim || tree.JSON().Reveal() == text) && isEncodableAsYAML(tree) {
		node = tree
	}
	if !isVerbatim && (isJSON || nonFiniteNumberPattern.MatchString(text)) {
		e.addComment("Airflow re-serialised this; the stored text may be formatted differently.")
	}
	if secret.IsSensitiveName(variable.Key) {
		node = newSecretNode()
	}
	node = markSecrets(variable.Key, node)
	e.setField("value", node)
	return node
}

// isEncodableAsYAML reports whether tree is within the nesting limit and has no duplicate keys.
func isEncodableAsYAML(tree *yamlnode.Node) bool {
	if tree.IsScalar() {
		return true
	}
	_, errs := yamlnode.Parse("", yamlnode.Encode(tree.Wrap("value").Wrap("name").Wrap("section")))
	return len(errs) == 0
}

func (e Exporter) readConnections(ctx context.Context, section *section) error {
	connections, version, err := listWithVersion(ctx, e.Airflow, e.Airflow.ListConnections)
	if err != nil {
		return err
	}
	var idsWithoutExtra []string
	for _, connection := range connections {
		if connection.Extra == nil && e.Only.Matches(section.kind.ID(connection.ID)) && version.CheckConnectionID(connection.ID) == nil {
			idsWithoutExtra = append(idsWithoutExtra, connection.ID)
		}
	}
	fetchedByID, errorsByID := e.Airflow.GetEach(ctx, idsWithoutExtra, e.Airflow.GetConnection)
	if len(errorsByID) > 0 {
		return errorsByID[slices.Min(slices.Collect(maps.Keys(errorsByID)))]
	}
	for _, connection := range connections {
		connection = cmp.Or(fetchedByID[connection.ID], connection)
		withoutExtra := connection
		withoutExtra.Extra = nil
		entry, description := e.newEntry(section, connection.ID, connection.Description, version.CheckConnection(withoutExtra))
		switch {
		case entry == nil:
		case connection.Type == "":
			section.omitObject(connection.ID, "the connection has no type")
		default:
			entry.setConnectionFields(connection)
			entry.setDescription(description)
			entry.setString("team", connection.Team.Name)
			section.addEntry(connection.ID, entry, "")
		}
	}
	if len(section.entries) > 0 {
		section.comments = append(section.comments, "Passwords are left out, and stay as they are.")
	}
	return nil
}

func (e *entry) setConnectionFields(connection airflow.Connection) {
	e.setString("type", connection.Type)
	e.setStoredText("host", connection.Host)
	if connection.Port != 0 {
		e.setField("port", newLiteralNode(connection.Port))
	}
	e.setStoredText("schema", connection.Schema)
	e.setStoredText("login", connection.Login)
	if connection.Extra == nil || connection.Extra.IsZero() {
		return
	}
	tree, isJSON := yamlnode.ParseJSON(secret.Plain(connection.Extra.Reveal()))
	switch {
	case !isJSON || tree.Kind != yamlnode.Map || !isEncodableAsYAML(tree):
		e.addComment("Left out its extra, which is not a JSON object that YAML can represent. It stays as it is.")
	case len(tree.Fields) > 0:
		e.setField("extra", markSecrets("extra", tree))
	}
}

func (e Exporter) readDAGs(ctx context.Context, section *section) error {
	dags, err := e.Airflow.ListDAGs(ctx)
	for _, dag := range dags {
		if entry, _ := e.newEntry(section, dag.ID, "", nil); entry != nil {
			entry.setField("paused", newLiteralNode(dag.Paused))
			section.addEntry(dag.ID, entry, "")
		}
	}
	return err
}

func listWithVersion[T any](ctx context.Context, client *airflow.Client, listObjects func(context.Context) ([]T, error)) ([]T, airflow.Version, error) {
	version, err := client.GetVersion(ctx)
	if err != nil {
		return nil, version, err
	}
	objects, err := listObjects(ctx)
	return objects, version, err
}
