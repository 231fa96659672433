package jobs

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/secret"
)

// driverConfigObject is the diff object whose field names are defined by a task driver, not by Nomad.
const driverConfigObject = "Config"

// These masks replace the values of a sensitive field that holds no declared secret. They are plain
// text because, unlike a secret, such a value changes only with the configuration, so the planner
// can still distinguish a configuration change from drift.
const (
	oldValueMask = "(old text)"
	newValueMask = "(new text)"
)

var durationFieldPattern = regexp.MustCompile(`(Timeout|Delay|Interval|Deadline|Time|Stagger|Splay|Grace|TTL|After|Duration)$`)

// convertField returns the edit for a changed field of the object named parent, in the notation of inline specs.
func (c *editCollector) convertField(prefix, parent string, field *api.FieldDiff) edit {
	formatValue := func(value, mask string, isAddedOrDeleted bool) secret.Text {
		durationNanoseconds, err := strconv.ParseInt(value, 10, 64)
		switch {
		case value == "" && isAddedOrDeleted:
			return secret.Plain(`""`) // an empty value differs from an absent one
		case value == "":
			return secret.Text{}
		case c.containsSecret(parent, field):
			return secret.New(value)
		case isSensitiveField(parent, field):
			return secret.Plain(mask)
		case err == nil && parent != driverConfigObject && durationFieldPattern.MatchString(field.Name):
			return secret.Plain(time.Duration(durationNanoseconds).String())
		}
		return secret.Plain(value)
	}
	return edit{
		path:     formatFieldPath(prefix, parent, field.Name),
		oldValue: formatValue(field.Old, oldValueMask, field.Type == diffDeleted),
		newValue: formatValue(field.New, newValueMask, field.Type == diffAdded),
	}
}

func formatFieldPath(prefix, parent, fieldName string) string {
	switch parent {
	case fieldName: // the field is a member of a set
		return strings.TrimSuffix(prefix, ".")
	case driverConfigObject:
		return prefix + fieldName
	}
	name, _, _ := strings.Cut(fieldName, "[")
	return prefix + jobspec.SnakeCase(name) + fieldName[len(name):]
}

// containsSecret reports whether the current or an earlier configuration put a secret in field.
func (c *editCollector) containsSecret(parent string, field *api.FieldDiff) bool {
	values := field.Old + " " + field.New
	return matchesAnyKey(c.secretKeys, parent, field.Name) || secret.Redact(values, c.secrets) != values
}

// isPlaceholder reports whether the field's new value derives from the placeholder of an unresolved secret.
func (c *editCollector) isPlaceholder(parent string, field *api.FieldDiff) bool {
	// Nomad may reformat a number, so a number cannot be compared as text.
	_, err := strconv.ParseFloat(field.New, 64)
	isNumber := err == nil
	// In a set, the live value appears as a separate deletion.
	isDeletedSetMember := field.Type == diffDeleted && field.Name == parent
	for key, values := range c.placeholders {
		if key == jobspec.AllKeys {
			return true
		}
		if matchesAnyKey([]string{key}, parent, field.Name) && (isNumber || isDeletedSetMember || slices.Contains(values, field.New)) {
			return true
		}
	}
	return false
}

// isSensitiveField reports whether field is a template, or appears to be a credential by its name or value.
func isSensitiveField(parent string, field *api.FieldDiff) bool {
	hasUserDefinedName := parent == driverConfigObject || parent == "Header" || parent == "Env" || strings.Contains(field.Name, "[")
	innermostKey := strings.TrimSuffix(field.Name[strings.LastIndex(field.Name, "[")+1:], "]")
	return field.Name == "EmbeddedTmpl" || secret.ContainsCredential(field.Old) || secret.ContainsCredential(field.New) ||
		hasUserDefinedName && (secret.IsSensitiveName(field.Name) || secret.IsSecretName(innermostKey))
}

// matchesAnyKey reports whether one of keys equals parent or a component of fieldName, such as auth[0][password].
func matchesAnyKey(keys []string, parent, fieldName string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		return key == jobspec.AllKeys || key == parent || key == fieldName ||
			strings.HasPrefix(fieldName, key+"[") || strings.Contains(fieldName, "["+key+"]")
	})
}
