package importer

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// findListRows returns the rows in the output of airflowctl, `airflow ... list -o json`
// or the REST API. It returns nil for the map by name that `airflow ... export` writes.
func findListRows(converter *convert.Converter, root *yamlnode.Node, collection string) *yamlnode.Node {
	if root.Kind == yamlnode.List {
		return root
	}
	list := root.Get(collection)
	total := root.Get("total_entries")
	if list == nil || list.Kind != yamlnode.List || total == nil {
		return nil
	}
	if totalCount, err := nodes.ParseInt(total); err == nil && totalCount > len(list.Items) {
		converter.Warnings.Add(total.Pos, "the file is one page of a paginated response, with %d of %d %s", len(list.Items), totalCount, collection)
	}
	return list
}

func convertAirflowPools(converter *convert.Converter, file convert.File) {
	convertPool := func(name *yamlnode.Node, record *convert.Record) {
		record.IgnoreKeys("occupied_slots", "running_slots", "queued_slots", "scheduled_slots", "open_slots", "deferred_slots")
		converter.DeclarePool(name, convert.ReadPool(record, record.ReadRequired("slots"), "description"))
	}
	root := converter.ParseDocument(file)
	if list := findListRows(converter, root, "pools"); list != nil {
		converter.ForEachRecord(list, func(record *convert.Record) { convertPool(record.ReadRequired("name", "pool"), record) })
		return
	}
	for _, field := range converter.ListFields(root) {
		record := converter.NewRecord(field.Value)
		convertPool(nodes.NewString(field.Pos, field.Key), record)
		record.WarnUnreadFields()
	}
}

func convertAirflowVariables(converter *convert.Converter, file convert.File) {
	root := parseAirflowExport(converter, file)
	if list := findListRows(converter, root, "variables"); list != nil {
		converter.ForEachRecord(list, func(record *convert.Record) {
			record.IgnoreKeys("is_encrypted")
			convertVariable(converter, record, record.ReadRequired("key"), "value")
		})
		return
	}
	hasWarned := false
	var variables []yamlnode.Field
	for _, field := range converter.ListFields(root) {
		name := nodes.NewString(field.Pos, field.Key)
		if isVariableWithDescription(field.Value) {
			if !hasWarned {
				hasWarned = true
				converter.Warnings.Add(field.Pos, "each object with only `value` and `description` is read in Airflow 3's format, as a variable with a description; "+
					"in an Airflow 2 export, the whole object is the value")
			}
			convertVariable(converter, converter.NewRecord(field.Value), name, "value")
			field.Value = field.Value.Get("value")
		} else {
			warnUnwrappedVariable(converter, field.Key, field.Value)
			converter.DeclareVariable(name, field.Value, nodes.NewMap(field.Pos))
		}
		warnReformattedNumber(converter, field.Key, field.Value)
		variables = append(variables, field)
	}
	if file.IsJSON() { // Airflow exports variables only as JSON
		warnDecodedStrings(converter, variables)
	}
}

// isVariableWithDescription reports whether value has exactly the structure that Airflow 3 exports for
// a variable with a description. Airflow's own import also unwraps other objects, which loses data.
func isVariableWithDescription(value *yamlnode.Node) bool {
	description := value.Get("description")
	return len(value.Fields) == 2 && value.Get("value") != nil && description != nil && description.Kind == yamlnode.String
}

func convertVariable(converter *convert.Converter, record *convert.Record, name *yamlnode.Node, valueKey string) {
	record.IgnoreKeys(valueKey)
	settings := nodes.NewMap(record.Node.Pos)
	nodes.SetField(settings, "description", convert.ReadDescription(record, "description"))
	value := record.Node.Get(valueKey)
	if value == nil {
		record.ReportMissing(valueKey)
		return
	}
	converter.DeclareVariable(name, value, settings)
}

func convertAirflowConnections(converter *convert.Converter, file convert.File) {
	convertConnection := func(name *yamlnode.Node, record *convert.Record) {
		record.IgnoreKeys("id", "is_encrypted", "is_extra_encrypted", "get_uri")
		fields := convert.ReadConnection(record)
		if !fields.Has("type") && !fields.Has("uri") {
			record.ReportMissing("conn_type")
		}
		warnAmbiguousURI(converter, fields.Get("uri"))
		converter.DeclareConnection(name, fields)
	}
	root := parseAirflowExport(converter, file)
	if list := findListRows(converter, root, "connections"); list != nil {
		converter.ForEachRecord(list, func(record *convert.Record) {
			convertConnection(record.ReadRequired("connection_id", "conn_id"), record)
		})
		return
	}
	for _, field := range converter.ListFields(root) {
		value := field.Value
		if object, ok := nodes.ParseEmbeddedJSON(value); ok {
			value = object
		} else if strings.HasPrefix(nodes.GetText(value), "{") {
			converter.Errors.Add(value.Pos, "expected a URI or a JSON object, found invalid JSON")
		} else if value.Kind == yamlnode.String {
			value = value.Wrap("uri")
		}
		record := converter.NewRecord(value)
		if id := record.ReadNonEmpty("conn_id", "connection_id"); id != nil && nodes.GetText(id) != field.Key {
			converter.Errors.Add(id.Pos, "the connection ID differs from its key `%s`", field.Key)
		}
		convertConnection(nodes.NewString(field.Pos, field.Key), record)
		record.WarnUnreadFields()
	}
}
