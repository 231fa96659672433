package laminar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // containers often have no time zone database

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const (
	day          = 24 * time.Hour
	decimalGroup = `(\d+(?:\.\d+)?)`
)

// durationFormats are the formats that Pydantic accepts, each with the unit of every capture group.
var durationFormats = []struct {
	pattern *regexp.Regexp
	units   []time.Duration
}{
	{regexp.MustCompile(`^` + decimalGroup + `$`), []time.Duration{time.Second}},
	{
		regexp.MustCompile(`(?i)^(?:(\d+) ?d(?:ays?)?,? ?)?(?:(\d+):(\d\d)(?::` + decimalGroup + `)?)?$`),
		[]time.Duration{day, time.Hour, time.Minute, time.Second},
	},
	{
		regexp.MustCompile(strings.ReplaceAll(`^P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?$`, "#", decimalGroup)),
		[]time.Duration{365 * day, 30 * day, 7 * day, day, time.Hour, time.Minute, time.Second},
	},
}

func parseDuration(node *yamlnode.Node) (time.Duration, bool) {
	text := strings.TrimSpace(nodes.GetText(node))
	for _, format := range durationFormats {
		match := format.pattern.FindStringSubmatch(text)
		if match == nil || !strings.ContainsAny(text, "0123456789") {
			continue
		}
		var total float64
		for i, unit := range format.units {
			count, _ := strconv.ParseFloat(match[i+1], 64) // 0 for an unmatched group
			total += count * float64(unit)
		}
		return time.Duration(total), total < float64(100*365*day)
	}
	return 0, false
}

var zeroUnitTrimmer = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// convertDuration converts a Pydantic duration to damper's format. node may be nil.
func (im *importer) convertDuration(node *yamlnode.Node) *yamlnode.Node {
	if node == nil {
		return nil
	}
	duration, ok := parseDuration(node)
	if !ok {
		im.converter.Errors.Add(node.Pos, "expected a duration: seconds, HH:MM:SS, or ISO 8601 such as PT5M")
	}
	return nodes.NewString(node.Pos, zeroUnitTrimmer.Replace(duration.String()))
}

// convertTimeOfDay formats seconds since midnight as HH:MM:SS, and returns any other node
// unchanged. YAML 1.1 parses an unquoted 23:00:00 as such a number.
func convertTimeOfDay(node *yamlnode.Node) *yamlnode.Node {
	if totalSeconds, err := nodes.ParseInt(node); err == nil && totalSeconds >= 0 {
		return nodes.NewString(node.Pos, fmt.Sprintf("%02d:%02d:%02d", totalSeconds/3600, totalSeconds/60%60, totalSeconds%60))
	}
	return node
}

// splitDate splits a [date, time zone] pair. For any other node, zone is nil.
func splitDate(node *yamlnode.Node) (date, zone *yamlnode.Node) {
	if node != nil && len(node.Items) == 2 {
		return node.Items[0], node.Items[1]
	}
	return node, nil
}

// convertDate converts a [date, time zone] pair to RFC 3339, so that it does not depend on the DAG's time zone. node may be nil.
func (im *importer) convertDate(node *yamlnode.Node) *yamlnode.Node {
	date, zone := splitDate(node)
	if zone == nil {
		return date
	}
	location, err := time.LoadLocation(nodes.GetText(zone))
	if err != nil {
		im.converter.Errors.Add(zone.Pos, "expected a time zone such as UTC or Europe/Berlin")
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04"} {
		if parsedTime, err := time.ParseInLocation(layout, strings.Replace(nodes.GetText(date), "T", " ", 1), location); err == nil {
			return nodes.NewString(date.Pos, parsedTime.Format(time.RFC3339))
		}
	}
	return date
}

// findTimeZone returns the time zone of the first start_date in layers, then in their default_args, or nil if there is none.
func findTimeZone(layers ...*yamlnode.Node) *yamlnode.Node {
	for _, key := range []string{"", "default_args"} {
		for _, settings := range layers {
			if key != "" {
				settings = settings.Get(key)
			}
			date, zone := splitDate(settings.Get("start_date"))
			if zone != nil {
				return zone
			}
			if !nodes.IsEmpty(date) {
				return nodes.NewString(date.Pos, "UTC")
			}
		}
	}
	return nil
}
