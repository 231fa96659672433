package jobspec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
)

// AllKeys, as a key in a Draft, means that any field may depend on a secret.
const AllKeys = "*"

// Draft is a job for planning, with the keys of the values that depend on secrets.
type Draft struct {
	Job *api.Job // contains a placeholder for each unresolved secret
	// SecretKeys names the fields and map keys whose values depend on a secret.
	SecretKeys []string
	// PlaceholderValues contains the values that were computed from a placeholder, by field name or map key.
	PlaceholderValues map[string][]string
}

// The placeholders are digits, which are valid as a string and as a number.
const placeholder, alternatePlaceholder = "1000001", "1000002"

// BuildDraft builds the job even if secrets are unresolved. HCL functions can transform
// a secret arbitrarily, so Draft finds the dependent values by building the job
// again with other placeholders and comparing the results.
func (s *Spec) BuildDraft(ctx context.Context, parser Parser, namespace, id string) (Draft, error) {
	buildWithPlaceholder := func(shouldReplace func(secret.Text) bool, replacement string) (*api.Job, error) {
		return s.buildJob(ctx, parser, namespace, id, func(text secret.Text) string {
			if shouldReplace(text) {
				return replacement
			}
			return text.Reveal()
		})
	}
	job, err := buildWithPlaceholder(secret.Text.IsUnresolved, placeholder)
	if err != nil {
		return Draft{}, err
	}
	findDependentValues := func(shouldReplace func(secret.Text) bool) map[string][]string {
		if !shouldReplace(s.Secrets()) {
			return nil
		}
		alternateJob, err := buildWithPlaceholder(shouldReplace, alternatePlaceholder)
		if err != nil {
			return map[string][]string{AllKeys: nil}
		}
		changed := map[string][]string{}
		collectChangedValues(changed, AllKeys, convertToGenericJSON(job), convertToGenericJSON(alternateJob))
		return changed
	}
	secretKeys := slices.AppendSeq(slices.Clone(s.fileEnvKeys), maps.Keys(findDependentValues(secret.Text.IsSecret)))
	slices.Sort(secretKeys)
	return Draft{Job: job, SecretKeys: secretKeys, PlaceholderValues: findDependentValues(secret.Text.IsUnresolved)}, nil
}

func convertToGenericJSON(job *api.Job) (decoded any) {
	data, _ := json.Marshal(job) // marshalling a job cannot fail
	_ = json.Unmarshal(data, &decoded)
	return decoded
}

// collectChangedValues adds each value of original that differs in modified to changed, under its innermost key.
func collectChangedValues(changed map[string][]string, key string, original, modified any) {
	switch original := original.(type) {
	case map[string]any:
		if modified, ok := modified.(map[string]any); ok && slices.Equal(slices.Sorted(maps.Keys(original)), slices.Sorted(maps.Keys(modified))) {
			for childKey := range original {
				collectChangedValues(changed, childKey, original[childKey], modified[childKey])
			}
			return
		}
		key = AllKeys // the job's structure depends on a secret
	case []any:
		if modified, ok := modified.([]any); ok && len(original) == len(modified) {
			for i := range original {
				collectChangedValues(changed, key, original[i], modified[i])
			}
			return
		}
		key = AllKeys
	}
	if !reflect.DeepEqual(original, modified) {
		changed[key] = append(changed[key], fmt.Sprint(original))
	}
}
