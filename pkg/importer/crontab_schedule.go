package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// cronField describes one of the five time fields, by the rules of cronie's crontab(5).
type cronField struct {
	name     string
	min, max int
	names    []string // the names of the values, starting at min
}

const (
	dayFieldIndex     = 2
	weekdayFieldIndex = 4
	lastWeekday       = 7 // both 0 and 7 mean Sunday
)

var (
	cronFields = []cronField{
		{name: "minute", max: 59},
		{name: "hour", max: 23},
		{name: "day", min: 1, max: 31},
		{name: "month", min: 1, max: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
		{name: "weekday", max: lastWeekday, names: strings.Fields("sun mon tue wed thu fri sat")},
	}
	cronPresets = []string{"@reboot", "@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}
	// cronItemPattern captures a single value, the bounds of a range, and the step of a range or of *.
	cronItemPattern = regexp.MustCompile(`^(?:(\w+)|(?:\*|(\w+)-(\w+))(?:/(\d+))?)$`)
)

// translateCronSchedule returns the expression with which Airflow runs at the same times as cron does with
// schedule. A schedule that Airflow cannot express is returned unchanged, for Converter.ConvertCronSchedule to report.
func translateCronSchedule(schedule string) (string, error) {
	if strings.HasPrefix(schedule, "@") && !slices.Contains(cronPresets, strings.ToLower(schedule)) {
		return "", fmt.Errorf("cron has no preset %s", schedule)
	}
	if strings.HasPrefix(schedule, "@") || strings.Contains(schedule, "~") {
		return schedule, nil
	}
	texts := strings.Fields(schedule)
	// cron requires both day fields to match if either starts with *, and otherwise only one.
	requiresBothDays := texts[dayFieldIndex][0] == '*' || texts[weekdayFieldIndex][0] == '*'
	for i, field := range cronFields {
		translatedList, err := field.translateList(texts[i])
		if err != nil {
			return "", fmt.Errorf("cron rejects the %s field `%s`: %w", field.name, texts[i], err)
		}
		texts[i] = translatedList
	}
	if !requiresBothDays && (texts[dayFieldIndex] == "*" || texts[weekdayFieldIndex] == "*") {
		texts[dayFieldIndex] = "*"
		texts[weekdayFieldIndex] = "*"
	}
	return strings.Join(texts, " "), nil
}

// translateList returns * for a list that has every value, and otherwise the list with each ambiguous range expanded.
func (f cronField) translateList(list string) (string, error) {
	var items []string
	allValues := map[int]bool{}
	for item := range strings.SplitSeq(list, ",") {
		values, isAmbiguous, err := f.parseItem(strings.ToLower(item))
		if err != nil {
			return "", err
		}
		if !isAmbiguous {
			items = append(items, item)
		}
		for _, value := range values {
			if f.max == lastWeekday {
				value %= lastWeekday
			}
			if isAmbiguous && !allValues[value] {
				items = append(items, strconv.Itoa(value))
			}
			allValues[value] = true
		}
	}
	valueCount := f.max - f.min + 1
	if f.max == lastWeekday {
		valueCount--
	}
	if len(allValues) == valueCount {
		return "*", nil
	}
	return strings.Join(items, ","), nil
}

// parseItem returns the values of one list item. isAmbiguous is true if Airflow would read other values: Airflow
// expands a range with equal bounds to the whole field, and wraps around a range that ends on Sunday.
func (f cronField) parseItem(item string) (values []int, isAmbiguous bool, err error) {
	match := cronItemPattern.FindStringSubmatch(item)
	if match == nil {
		return nil, false, errors.New("expected a value, a range or *, with a step only after a range or *")
	}
	if match[1] != "" {
		value, err := f.parseValue(match[1])
		return []int{value}, false, err
	}
	lowerBound, upperBound := f.min, f.max
	if match[2] != "" {
		if lowerBound, upperBound, err = f.parseRange(match[2], match[3]); err != nil {
			return nil, false, err
		}
		isAmbiguous = lowerBound == upperBound || f.max == lastWeekday && upperBound == lastWeekday
	}
	step, err := strconv.ParseInt(cmp.Or(match[4], "1"), 10, 32)
	if err != nil || step == 0 {
		return nil, false, errors.New("the step must be a positive 32-bit number")
	}
	for value := lowerBound; value <= upperBound; value += int(step) {
		values = append(values, value)
	}
	return values, isAmbiguous, nil
}

func (f cronField) parseRange(lowText, highText string) (lowerBound, upperBound int, err error) {
	lowerBound, lowErr := f.parseValue(lowText)
	upperBound, highErr := f.parseValue(highText)
	if f.max == lastWeekday && lowerBound > 0 && upperBound == 0 {
		upperBound = lastWeekday
	}
	if err := cmp.Or(lowErr, highErr); err != nil || lowerBound <= upperBound {
		return lowerBound, upperBound, err
	}
	return 0, 0, errors.New("a range cannot end before it starts; write two ranges")
}

func (f cronField) parseValue(text string) (int, error) {
	if index := slices.Index(f.names, text); index >= 0 {
		return f.min + index, nil
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < f.min || value > f.max {
		return 0, fmt.Errorf("`%s` is not a value from %d to %d", text, f.min, f.max)
	}
	return value, nil
}
