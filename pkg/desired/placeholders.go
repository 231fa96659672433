package desired

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// placeholderPattern matches text that consists of one placeholder of a template engine or a secret manager.
var placeholderPattern = regexp.MustCompile(`(?s)^(?:` + strings.Join([]string{
	`\$\{.*\}|\$\{[\w.:/#-]+`,                                       // shells, Terraform, OmegaConf, GitHub Actions; also without the closing brace
	`\$\(.+\)|\$\[.+\]|` + "`[^`]+`",                                // Kubernetes, Make, Azure Pipelines, command substitution
	`\$(?:[A-Z_][A-Z0-9_]*|[a-z]+_\w+|(?i:env):\w+)`,                // $NAME, but not a password such as $ecret1
	`\{\{.*\}\}|\{%.*%\}|<%.*%>|\[\[ ?[.a-z].*\]\]`,                 // Jinja, Go templates, Helm, ERB, Levant
	`[#%]\{.+\}#?|%[A-Za-z_]\w*%|%\(\w+\)s|%env\(.+\)%`,             // Octopus, Puppet, cmd.exe, Python, Supervisor, Symfony
	`\{[A-Za-z_][\w.:-]*\}|\(\([\w.:/ -]+\)\)`,                      // str.format, tox, Concourse
	`<[A-Za-z][^<>]*>|__[A-Z]\w*__|@@?[A-Z][A-Z0-9_]+@@?`,           // documentation, Argo CD's Vault plugin, sed, Autoconf
	`ENC[\[(].+[\])]|\$ANSIBLE_VAULT;.+|@Microsoft\.KeyVault\(.+\)`, // SOPS, Jasypt, Ansible, Azure
	`(?:ref\+\w+|op)://.+|vault:[^#\s]+#\S+|env:[A-Z_][A-Z0-9_]*`,   // vals, 1Password, Bank-Vaults
	regexp.QuoteMeta(secret.Redacted) + `|\*\*\*`,                   // the masks of damper, and of Airflow and CI logs
}, "|") + `)$`)

var (
	authSchemePattern  = regexp.MustCompile(`^(?i:bearer|basic|token|bot) +`)
	urlPasswordPattern = regexp.MustCompile(`^[\w+.-]+://(?:\w+://)?[^:/@]*:([^@]+)@`)

	// nomadVariablePattern matches the variables that Nomad sets for every task.
	nomadVariablePattern = regexp.MustCompile(`^\$(?:NOMAD_\w+|\{(?:NOMAD_\w+|(?:attr|meta|node|secret)\.[^{}]+)\})$`)
	// nomadInterpolationPattern also matches the task's own variables, which a template can set.
	nomadInterpolationPattern = regexp.MustCompile(`^\$\{[\w.\[\]"-]+\}$`)
)

// findPlaceholder returns the part of a secret that is only a placeholder, or "". It checks the whole
// text, the credential of an HTTP header, and the password and the sensitive parameters of a URL.
func findPlaceholder(text string) string {
	text = authSchemePattern.ReplaceAllString(strings.TrimSpace(text), "")
	candidates := []string{text}
	if match := urlPasswordPattern.FindStringSubmatch(text); match != nil {
		candidates = append(candidates, match[1])
	}
	if address, query, hasQuery := strings.Cut(text, "?"); hasQuery && strings.Contains(address, "://") {
		for parameter := range strings.SplitSeq(query, "&") {
			rawName, value, _ := strings.Cut(parameter, "=")
			name, _ := url.QueryUnescape(rawName) // an invalid name is not sensitive
			if secret.IsSecretName(name) {
				candidates = append(candidates, value)
			}
		}
	}
	for _, candidate := range candidates {
		if placeholderPattern.MatchString(candidate) {
			return candidate
		}
	}
	return ""
}

// getLiteralText returns the source form of text, with each ${env:} and ${file:} replaced by
// "reference". The content of a reference is the secret itself, regardless of its syntax.
func getLiteralText(text secret.Text) string {
	if len(text.References()) == 0 {
		return text.Reveal()
	}
	template, _ := text.Template()
	for _, reference := range text.References() {
		template = strings.ReplaceAll(template, reference, "reference")
	}
	return template
}
