package laminar

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
)

// maskPattern matches a mask. A command cannot contain NUL, so no literal text matches.
var maskPattern = regexp.MustCompile(`\x00\d+\x00`)

// referenceMasks maps each mask to the secret that it replaces.
type referenceMasks map[string]secret.Text

// maskReferences returns text with a mask in place of each ${env:} reference, so that its literal parts can be edited.
// text must have a template.
func maskReferences(text secret.Text) (string, referenceMasks) {
	masks := referenceMasks{}
	template, _ := text.Template()
	values := text.Secrets() // one for each resolved reference, in order
	maskedText := secretscan.EnvReferencePattern.ReplaceAllStringFunc(template, func(reference string) string {
		if reference[1] == '$' {
			return reference[1:] // an escaped prefix
		}
		value := ""
		if len(values) > 0 && !slices.Contains(text.UnresolvedReferences(), reference) {
			value, values = values[0], values[1:]
		}
		mask := fmt.Sprintf("\x00%d\x00", len(masks))
		masks[mask] = secret.FromReference(reference, value)
		return mask
	})
	return maskedText, masks
}

// restoreReferences returns maskedText with the secret of each mask.
func (m referenceMasks) restoreReferences(maskedText string) secret.Text {
	var parts []secret.Text
	offset := 0
	for _, match := range maskPattern.FindAllStringIndex(maskedText, -1) {
		parts = append(parts, secret.Plain(maskedText[offset:match[0]]), m[maskedText[match[0]:match[1]]])
		offset = match[1]
	}
	return secret.Concat(append(parts, secret.Plain(maskedText[offset:]))...)
}
