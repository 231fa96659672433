package laminar

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// allPriorities contains the digits of P1 to P5. A set of priorities is a string of such digits.
const allPriorities = "12345"

// convertAlertBackends converts the configuration of airflow-priority.
func (im *importer) convertAlertBackends(config *yamlnode.Node) {
	record := im.newModel(config)
	defer record.WarnUnreadFields()
	record.WarnUnsupported("configure that service to scrape the gauges on damper's /metrics", "datadog", "newrelic", "logfire", "aws")
	record.WarnUnsupported("damper has no receiver for that service; use a `webhook`", "opsgenie", "symphony")
	record.WarnUnsupported("declare an `email` receiver with `smtp` and `from` manually", "email")
	defaultThreshold := record.ReadValue("threshold")
	for _, service := range []string{"slack", "discord", "pagerduty"} {
		settings := record.ReadNonEmpty(service)
		if settings == nil {
			continue
		}
		backend := im.newModel(settings)
		priorities := im.selectPriorities(cmp.Or(backend.ReadValue("threshold"), defaultThreshold))
		switch {
		case priorities == "":
			im.converter.Warnings.Add(settings.Pos, "`%s` is not imported: its threshold excludes every priority", service)
			continue
		case service == "pagerduty":
			backend.WarnUnsupported("damper sets the source itself", "source")
			if nodes.IsFalse(backend.ReadValue("update")) {
				backend.WarnUnsupported("the DAG's next success resolves its alert", "update")
			}
			im.declareReceiver(service, readRequiredSecret(backend, "routing_key").Wrap(service), priorities)
		default:
			im.convertChatBackend(service, backend, priorities)
		}
		backend.WarnUnreadFields()
	}
}

// selectPriorities returns the priorities from P1 to threshold, or all if threshold is nil.
func (im *importer) selectPriorities(threshold *yamlnode.Node) string {
	if threshold == nil {
		return allPriorities
	}
	count, err := nodes.ParseInt(threshold)
	if err != nil {
		im.converter.Errors.Add(threshold.Pos, "`threshold`: expected a priority number")
	}
	return allPriorities[:min(max(count, 0), len(allPriorities))]
}

func readRequiredSecret(record *convert.Record, key string) *yamlnode.Node {
	if value := record.ReadNonEmpty(key); value != nil {
		return value.AsSecret()
	}
	return record.ReadRequired(key)
}

func (im *importer) declareReceiver(name string, receiver *yamlnode.Node, priorities string) {
	if !strings.HasPrefix(allPriorities, priorities) {
		nodes.SetField(receiver, "dags", nodes.NewList(receiver.Pos, nodes.NewString(receiver.Pos, "tag:[Pp]["+priorities+"]")))
	} else if priorities != allPriorities {
		nodes.SetField(receiver, "threshold", nodes.NewString(receiver.Pos, "P"+strconv.Itoa(len(priorities))))
	}
	im.converter.DeclareObject("alerts", name, receiver.Pos, receiver)
}

// alertRoute sends the given events of the given priorities to one channel.
type alertRoute struct {
	channel    *yamlnode.Node
	events     []*yamlnode.Node
	priorities string
}

// convertChatBackend declares one receiver for each route of a Slack or Discord backend.
func (im *importer) convertChatBackend(service string, backend *convert.Record, priorities string) {
	backend.WarnUnsupported("damper's message colours are fixed", "failed_color", "running_color", "success_color")
	if nodes.IsTrue(backend.ReadValue("update_message")) {
		backend.WarnUnsupported("damper sends a resolution as a separate message", "update_message")
	}
	token := readRequiredSecret(backend, "token")
	for i, route := range readAlertRoutes(backend, priorities) {
		name := service
		if i > 0 {
			name += "-" + strconv.Itoa(i+1)
		}
		receiver := token.Wrap(service)
		nodes.SetField(receiver, "channel", route.channel)
		if len(route.events) > 1 || nodes.GetText(route.events[0]) != "run_failed" {
			nodes.SetField(receiver, "events", nodes.NewList(backend.Node.Pos, route.events...))
		}
		im.declareReceiver(name, receiver, route.priorities)
	}
}

// readAlertRoutes resolves the channel of each run state and priority, and merges
// the routes that have the same channel and priorities.
func readAlertRoutes(backend *convert.Record, priorities string) []alertRoute {
	defaultChannel := backend.ReadRequired("channel")
	runStates := []struct {
		name, event string
		isEnabled   bool
	}{
		{"failed", "run_failed", true},
		{"running", "run_started", nodes.IsTrue(backend.ReadValue("send_running"))},
		{"success", "run_succeeded", nodes.IsTrue(backend.ReadValue("send_success"))},
	}
	var routes []alertRoute
	for _, state := range runStates {
		var stateRoutes []alertRoute
		for i, digit := range allPriorities {
			stateKey := "channel_" + state.name
			suffix := "_P" + string(digit)
			channel := cmp.Or(backend.ReadNonEmpty(stateKey+suffix), backend.ReadNonEmpty("channel"+suffix), backend.ReadNonEmpty(stateKey), defaultChannel)
			if !state.isEnabled || i >= len(priorities) {
				continue
			}
			index := slices.IndexFunc(stateRoutes, func(route alertRoute) bool { return nodes.GetText(route.channel) == nodes.GetText(channel) })
			if index >= 0 {
				stateRoutes[index].priorities += string(digit)
			} else {
				events := []*yamlnode.Node{nodes.NewString(backend.Node.Pos, state.event)}
				stateRoutes = append(stateRoutes, alertRoute{channel: channel, events: events, priorities: string(digit)})
			}
		}
		for _, stateRoute := range stateRoutes {
			index := slices.IndexFunc(routes, func(route alertRoute) bool {
				return nodes.GetText(route.channel) == nodes.GetText(stateRoute.channel) && route.priorities == stateRoute.priorities
			})
			if index >= 0 {
				routes[index].events = append(routes[index].events, stateRoute.events...)
			} else {
				routes = append(routes, stateRoute)
			}
		}
	}
	return routes
}
