package importer

import (
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// convertHelm converts the values file of the community Airflow Helm chart.
func convertHelm(converter *convert.Converter, file convert.File) {
	root := converter.NewRecord(converter.ParseDocument(file))
	if scheduler := root.Node.Get("scheduler"); scheduler.Has("connections") || scheduler.Has("pools") || scheduler.Has("variables") {
		converter.Errors.Add(scheduler.Pos, "these values are for chart 7; move `connections`, `pools` and `variables` to their chart 8 form, under `airflow`")
	}
	values := converter.NewRecord(root.ReadValue("airflow"))
	originByEnvName := map[string]string{}

	poolDrift := readDriftPolicy(values, "poolsUpdate")
	converter.ForEachRecord(values.ReadValue("pools"), func(record *convert.Record) {
		slots := record.ReadRequired("slots")
		windows := nodes.NewList(record.Node.Pos)
		if poolDrift != nil {
			record.WarnUnsupported("the chart ignores policies while `poolsUpdate` is false", "policies")
		} else {
			slots, windows = convertPoolPolicies(converter, record.ReadValue("policies"), slots)
		}
		pool := convert.ReadPool(record, slots, "description")
		nodes.SetFieldIfNotEmpty(pool, "during", windows)
		nodes.SetField(pool, "drift", poolDrift)
		converter.DeclarePool(record.ReadRequired("name"), pool)
	})

	variableDrift := readDriftPolicy(values, "variablesUpdate")
	variableTemplates := readHelmTemplates(converter, values.ReadValue("variablesTemplates"), "VARIABLES_", originByEnvName)
	converter.ForEachRecord(values.ReadValue("variables"), func(record *convert.Record) {
		value := record.ReadValue("value")
		if value == nil {
			record.ReportMissing("value")
			return
		}
		settings := nodes.NewMap(record.Node.Pos)
		nodes.SetField(settings, "drift", variableDrift)
		converter.DeclareVariable(record.ReadRequired("key"), variableTemplates.expandPlaceholders(value), settings)
	})

	connectionDrift := readDriftPolicy(values, "connectionsUpdate")
	connectionTemplates := readHelmTemplates(converter, values.ReadValue("connectionsTemplates"), "CONNECTIONS_", originByEnvName)
	converter.ForEachRecord(values.ReadValue("connections"), func(record *convert.Record) {
		name := record.ReadRequired("id")
		record.ReadRequired("type") // only validates; ReadConnection copies the value
		fields := convert.ReadConnection(record)
		for i, field := range fields.Fields {
			if field.Key != "type" && field.Key != "description" {
				fields.Fields[i].Value = connectionTemplates.expandPlaceholders(field.Value)
			}
		}
		nodes.SetField(fields, "drift", connectionDrift)
		converter.DeclareConnection(name, fields)
	})

	warnDeploymentValues(converter, root, "")
	warnDeploymentValues(converter, values, "airflow.")
}

// readDriftPolicy returns "keep" if updateKey is false, and otherwise nil. With updates
// disabled, the chart creates an object once and does not revert later changes.
func readDriftPolicy(values *convert.Record, updateKey string) *yamlnode.Node {
	if update := values.ReadValue(updateKey); nodes.IsFalse(update) {
		return nodes.NewString(update.Pos, "keep")
	}
	return nil
}

// warnDeploymentValues records one warning that lists the unread values, which configure the Airflow deployment.
func warnDeploymentValues(converter *convert.Converter, record *convert.Record, keyPrefix string) {
	var keys []string
	for _, field := range record.ListUnreadFields() {
		keys = append(keys, keyPrefix+field.Key)
	}
	if len(keys) > 0 {
		converter.Warnings.Add(record.Node.Pos, "not imported, and still managed by the chart: %s", strings.Join(keys, ", "))
	}
}

// maxPoolPolicies limits the size of the windows, which is quadratic in the number of policies.
const maxPoolPolicies = 100

// convertPoolPolicies returns a pool's base slots and its windows. In the chart, the
// policy that fired last applies, and the first policy wins a tie. Therefore the first policy
// sets the base slots, and each other policy becomes a window that any earlier
// policy ends and any later policy overrides.
func convertPoolPolicies(converter *convert.Converter, policies, slots *yamlnode.Node) (baseSlots, windows *yamlnode.Node) {
	baseSlots = slots
	windows = nodes.NewList(slots.Pos)
	var earlierRecurrences []*yamlnode.Node
	converter.ForEachRecord(policies, func(record *convert.Record) {
		record.IgnoreKeys("name")
		recurrence := record.ReadRequired("recurrence")
		policySlots := record.ReadRequired("slots")
		switch len(earlierRecurrences) {
		case 0:
			baseSlots = policySlots
		case maxPoolPolicies:
			converter.Errors.Add(record.Node.Pos, "pool has more than %d policies", maxPoolPolicies)
		default:
			until := nodes.NewList(recurrence.Pos, slices.Clip(earlierRecurrences)...)
			if len(earlierRecurrences) == 1 {
				until = earlierRecurrences[0]
			}
			window := recurrence.Wrap("from")
			nodes.SetField(window, "until", until)
			nodes.SetField(window, "slots", policySlots)
			windows.Items = append(windows.Items, window)
		}
		earlierRecurrences = append(earlierRecurrences, recurrence)
	})
	slices.Reverse(windows.Items)
	return baseSlots, windows
}
