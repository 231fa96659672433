package airflow

import (
	"regexp"
	"slices"
	"strings"
)

// Mask is the placeholder that Airflow returns for a sensitive value.
const Mask = "***"

// maxMaskDepth is the nesting depth below which Airflow's masker stops. A top-level key of extra has depth 0.
const maxMaskDepth = 5

var (
	separatorPattern = regexp.MustCompile(`[^\pL\pN_]+`)
	wordStartPattern = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	acronymPattern   = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

// MasksKey reports whether this release masks the value of the key name in its UI and logs.
func (c Capabilities) MasksKey(name string) bool {
	forms := []string{strings.TrimSpace(name)}
	if c.splitsCamelCase {
		forms = append(forms, acronymPattern.ReplaceAllString(wordStartPattern.ReplaceAllString(forms[0], "${1}_$2"), "${1}_$2"))
	}
	return slices.ContainsFunc(forms, func(form string) bool {
		form = strings.ToLower(form)
		if c.normalizesSeparators {
			form = separatorPattern.ReplaceAllString(form, "_")
		}
		parts := strings.Split(form, "__")
		return slices.Contains(c.sensitiveNames, parts[len(parts)-1]) ||
			slices.ContainsFunc(c.sensitiveWords, func(word string) bool { return strings.Contains(form, word) })
	})
}

// AuditMasksVariable reports whether the audit log masks the value in an individual write of the variable key.
func (c Capabilities) AuditMasksVariable(key string) bool {
	return c.AuditMasksAllValues || c.MasksKey(key)
}

// PathSegment is a map key or a list index in the path of a JSON value.
type PathSegment struct {
	Key        string
	IsListItem bool
}

// AuditMasksExtra reports whether the audit log masks the scalar at path in the extra of an individual write of a connection.
func (c Capabilities) AuditMasksExtra(path []PathSegment, isString bool) bool {
	if c.AuditMasksAllValues {
		return true
	}
	for depth, segment := range path {
		// Each segment indexes a container at the previous depth.
		isReached := depth <= maxMaskDepth || c.MasksMapsAtAnyDepth && (!segment.IsListItem || depth-1 <= maxMaskDepth)
		if !isReached {
			return false
		}
		if !segment.IsListItem && c.MasksKey(segment.Key) {
			return isString || len(path)-1 > maxMaskDepth
		}
	}
	return false
}
