package reconcile

import (
	"cmp"
	"slices"

	"github.com/damper-ctl/damper/pkg/secret"
)

// redactor removes secrets from what a server returns about one object. A kind hides the fields
// that are declared as secret, but operators and tasks copy those values into other fields.
type redactor struct {
	objectSecrets secret.Redactor
	configSecrets secret.Redactor
}

func newRedactor(declaration *Declaration, configSecrets secret.Redactor) redactor {
	r := redactor{configSecrets: configSecrets}
	if declaration != nil && slices.ContainsFunc(declaration.Spec, secret.Text.IsSecret) {
		r.objectSecrets = secret.NewRedactor(declaration.Spec...)
	}
	return r
}

func (r redactor) redactText(text string) string {
	return secret.RedactCredentials(r.configSecrets.Redact(r.objectSecrets.Redact(text)))
}

func (r redactor) redactLines(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = r.redactText(line)
	}
	return lines
}

// redactDiffs replaces an old value completely. Next to the new value, a partial redaction would reveal the secret.
func (r redactor) redactDiffs(diffs []FieldDiff) {
	for i, diff := range diffs {
		if diff.Old == nil {
			continue
		}
		declared := *cmp.Or(diff.New, new(""))
		if r.objectSecrets.ContainsSecret(*diff.Old, declared) || r.configSecrets.ContainsSecret(*diff.Old, declared) {
			diffs[i].Old = new(secret.Redacted)
		}
	}
}

// redact removes secrets from the parts of a change that may contain text from a server.
func (p *planner) redact(c *candidate) {
	r := newRedactor(c.object.Desired, p.secrets)
	if c.ReadFailed || c.Reason == c.Health.Reason {
		c.Reason = r.redactText(c.Reason)
	}
	c.Notes = r.redactLines(c.Notes)
	c.Consequences = r.redactLines(c.Consequences)
	c.Health.Reason = r.redactText(c.Health.Reason)
	c.Health.Detail = r.redactLines(c.Health.Detail)
	for i, line := range c.Health.Detail {
		c.Health.Detail[i] = secret.RedactLogLine(line)
	}
	if !c.object.Desired.Unmarked { // unmarked objects have only numbers and booleans
		r.redactDiffs(c.Diffs)
		p.redactUnknownValues(c)
	}
}
