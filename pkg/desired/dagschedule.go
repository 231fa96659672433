package desired

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Schedule specifies when a DAG runs: a cron expression, a preset such as @daily,
// a duration, none, assets, or a timetable constructed with $call.
type Schedule struct {
	// At most one of these fields is set.
	Cron     string        `yaml:"-"`
	Interval time.Duration `yaml:"-"`
	Object   Assets        `yaml:"-"`
	None     bool          `yaml:"-"`
}

const continuousSchedule = "@continuous"

var (
	schedulePresets = []string{"@once", continuousSchedule, "@hourly", "@daily", "@weekly", "@monthly", "@quarterly", "@yearly"}
	// presetByCronAlias maps the presets that cron has and Airflow lacks to their equivalents.
	presetByCronAlias = map[string]string{"@midnight": "@daily", "@annually": "@yearly"}
)

// DecodeNode decodes any form of a schedule.
func (s *Schedule) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	switch {
	case isPythonObject(node) || len(node.Items) > 0 || strings.Contains(node.Text.String(), "://"):
		s.Object.DecodeNode(decoder, node)
		return
	case node.Kind == yamlnode.Map || node.Kind == yamlnode.List:
		decoder.Errorf(node.Pos, "expected a string, a list of assets, or a timetable constructed with `%s`", CallKey)
		return
	}
	var text string
	decoder.Decode(node, &text)
	if err := s.parseText(strings.Join(strings.Fields(text), " ")); err != nil {
		decoder.Errorf(node.Pos, "%v", err)
	}
	for _, bounds := range cronRangePattern.FindAllStringSubmatch(strings.ToLower(s.Cron), -1) {
		if strings.TrimLeft(bounds[1], "0") == strings.TrimLeft(bounds[2], "0") {
			decoder.Warnf(node.Pos, "unlike cron, Airflow reads the range `%s` as every value of its field; write `%s` or `*`", bounds[0], bounds[1])
		}
	}
}

func (s *Schedule) parseText(text string) error {
	lowercaseText := strings.ToLower(text)
	switch {
	case lowercaseText == "" || lowercaseText == "none":
		s.None = true
	case presetByCronAlias[lowercaseText] != "":
		s.Cron = presetByCronAlias[lowercaseText]
	case slices.Contains(schedulePresets, lowercaseText):
		s.Cron = lowercaseText
	case strings.HasPrefix(lowercaseText, "@"):
		return errors.New("unknown Airflow schedule preset" + textutil.FormatSuggestion(lowercaseText, schedulePresets))
	case strings.Contains(text, " "):
		s.Cron = text
		return validateAirflowCron(text)
	default:
		interval, err := yamlnode.ParseDuration(text)
		if err != nil || interval < time.Second {
			return errors.New(`expected a cron expression such as "0 6 * * *", a preset such as @daily, a duration such as 90m, or none`)
		}
		s.Interval = interval
	}
	return nil
}

var (
	cronItemPattern   = regexp.MustCompile(`^(\*|(?:\d+|[a-z]{3})(?:-(?:\d+|[a-z]{3}))?)(?:/0*[1-9]\d*)?$`)
	cronRangePattern  = regexp.MustCompile(`(\w+)-(\w+)`)
	nthWeekdayPattern = regexp.MustCompile(`^(?:l([0-7])|(\w+)#[1-5])$`)
)

// validateAirflowCron checks expression against Airflow's cron dialect, which
// differs from the dialect of windows. It accepts L for the last day, L5 for the last
// Friday, 1#2 for the second Monday, and steps as large as */60. It requires the
// day of the month to exist even if a weekday is set.
func validateAirflowCron(expression string) error {
	const dayIndex, weekdayIndex = 2, 4
	fields := strings.Fields(strings.ToLower(expression))
	for i, field := range fields {
		if field == "?" && (i == dayIndex || i == weekdayIndex) {
			field = "*"
		}
		items := strings.Split(field, ",")
		for j, item := range items {
			if i == dayIndex && item == "l" {
				item = "28"
			} else if i == weekdayIndex && fields[dayIndex] == "*" {
				item = nthWeekdayPattern.ReplaceAllString(item, "$1$2")
			}
			if cronItemPattern.MatchString(item) {
				items[j], _, _ = strings.Cut(item, "/")
			} else {
				items[j] = "invalid"
			}
		}
		fields[i] = strings.Join(items, ",")
	}
	if err := validateCronFields(fields); err != nil {
		return err
	}
	fields[weekdayIndex] = "*"
	return validateCronFields(fields)
}

func validateCronFields(fields []string) error {
	return new(schedule.Cron).UnmarshalText([]byte(strings.Join(fields, " ")))
}
