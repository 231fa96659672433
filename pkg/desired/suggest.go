package desired

import (
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxDetailedErrors is the error count above which errors are not printed.
// Omitting their details prevents validation time that is quadratic in the input size.
const maxDetailedErrors = 100

// suggestKey returns an error suffix that suggests the key of entries closest to name.
func suggestKey[T any](decoder *yamlnode.Decoder, name string, entries map[string]T) string {
	if len(decoder.Errors) > maxDetailedErrors {
		return ""
	}
	return textutil.FormatSuggestion(name, slices.Sorted(maps.Keys(entries)))
}
