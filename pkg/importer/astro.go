package importer

import (
	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
)

// convertAstro converts the Astro CLI's airflow_settings.yaml, and airflow-helper's
// file of the same name, which uses the REST API's key names.
func convertAstro(converter *convert.Converter, file convert.File) {
	root := converter.NewRecord(converter.ParseDocument(file))
	defer root.WarnUnreadFields()
	settings := converter.NewRecord(root.ReadValue("airflow"))
	defer settings.WarnUnreadFields()
	if root.Node.Get("airflow") == nil {
		root.ReportMissing("airflow")
	}

	converter.ForEachRecord(settings.ReadValue("pools"), func(record *convert.Record) {
		slots := record.ReadRequired("pool_slot", "slots")
		if record.Node.Has("pool_slot") && nodes.GetText(slots) == "0" {
			converter.Warnings.Add(slots.Pos, "the pool is not imported: Astro skips a pool with 0 slots")
			record.IgnoreKeys("pool_name", "pool_description")
			return
		}
		converter.DeclarePool(record.ReadRequired("pool_name", "name"), convert.ReadPool(record, slots, "pool_description", "description"))
	})
	converter.ForEachRecord(settings.ReadValue("variables"), func(record *convert.Record) {
		name := record.ReadRequired("variable_name", "key")
		if record.Node.Has("value") {
			convertVariable(converter, record, name, "value")
		} else if value := record.ReadValue("variable_value"); value == nil || value.IsScalar() && nodes.IsEmpty(value) {
			converter.Warnings.Add(name.Pos, "`%s` is not imported: Astro skips a variable without a value", nodes.GetText(name))
		} else {
			convertVariable(converter, record, name, "variable_value")
		}
	})
	converter.ForEachRecord(settings.ReadValue("connections"), func(record *convert.Record) {
		fields := convert.ReadConnection(record)
		// The placeholder row in Astro's template has an example value in conn_extra.
		if record.ReadNonEmpty("conn_id", "connection_id") == nil && len(nodes.OmitKeys(fields, "extra").Fields) == 0 {
			converter.Warnings.Add(record.Node.Pos, "the row is not imported: `conn_id` is empty")
			return
		}
		if !fields.Has("type") && !fields.Has("uri") {
			record.ReportMissing("conn_type")
		}
		warnAmbiguousURI(converter, fields.Get("uri"))
		converter.DeclareConnection(record.ReadRequired("conn_id", "connection_id"), fields)
	})
}
