package jobspec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/params"
)

const (
	metaVariablePrefix = "NOMAD_META_"
	// dollarMetaKey has the value $. Nomad has no escape for ${NAME} in `env`, but it does not scan the result of a replacement.
	dollarMetaKey = "damper_dollar"
)

var (
	envPathPattern      = regexp.MustCompile(`\.Tasks\[\d+\]\.Env\.(.+)$`)
	metaPathPattern     = regexp.MustCompile(`^(?:\.TaskGroups\[\d+\](?:\.Tasks\[\d+\])?)?\.Meta\.(.+)$`)
	configPathPattern   = regexp.MustCompile(`\.Tasks\[\d+\]\.Config\.`)
	argumentPathPattern = regexp.MustCompile(`^(.+)\.(?:args|Args|entrypoint)\[\d+\]$`)
	// runtimePathPattern matches the other fields in which a Nomad client replaces the task's variables.
	runtimePathPattern = regexp.MustCompile(`\.(?:Artifacts|Services)\[\d+\]\.`)

	interpolationPattern = regexp.MustCompile(`\$\{[\w.-]+\}`)
	// metaInterpolationPattern matches the variables that exist when Nomad interpolates meta values.
	metaInterpolationPattern = regexp.MustCompile(`\$\{(?:NOMAD_|VAULT_|attr\.|meta\.|node\.)[\w.-]*\}`)
	// variableReferencePattern captures ${NAME}, and also its escaped form.
	variableReferencePattern = regexp.MustCompile(`(\$?\$\{\w+\})`)
)

// fieldSyntax identifies what reads a string of a job after its registration.
type fieldSyntax int

const (
	syntaxOther    fieldSyntax = iota // Nomad may replace ${NAME}
	syntaxEnv                         // Nomad replaces ${NAME} once
	syntaxMeta                        // Nomad replaces its own variables
	syntaxConfig                      // an HCL template, evaluated with the task's variables
	syntaxScript                      // the argument of `sh -c`
	syntaxTemplate                    // a Go template
)

// fieldQuoter writes parameter values into the strings of a job so that they remain text.
type fieldQuoter struct {
	texts          jobStrings
	segmentsByPath map[string][]params.Segment
	// carriers are the environment variables that contain a value which is not inert.
	carriers map[string]params.Segment
}

func newFieldQuoter(texts jobStrings) *fieldQuoter {
	return &fieldQuoter{texts: texts, segmentsByPath: map[string][]params.Segment{}, carriers: map[string]params.Segment{}}
}

func (q *fieldQuoter) addField(path string, segments []params.Segment) {
	q.segmentsByPath[path] = segments
	for _, segment := range segments {
		if match := envPathPattern.FindStringSubmatch(path); match != nil {
			q.addCarrier(match[1], segment)
		} else if match := metaPathPattern.FindStringSubmatch(path); match != nil {
			q.addMetaCarriers(match[1], segment)
		}
	}
}

func (q *fieldQuoter) addCarrier(variable string, segment params.Segment) {
	if !segment.CanInline() {
		segment.Variable = variable
		q.carriers[variable] = segment
	}
}

func (q *fieldQuoter) addMetaCarriers(key string, segment params.Segment) {
	q.addCarrier(metaVariablePrefix+key, segment)
	q.addCarrier(metaVariablePrefix+strings.ToUpper(key), segment)
}

// addIndirectCarriers adds each variable that the job's own `env` sets from a carrier, as in DAY = "${NOMAD_META_day}".
func (q *fieldQuoter) addIndirectCarriers() {
	for path, segments := range q.segmentsByPath {
		if match := envPathPattern.FindStringSubmatch(path); match != nil {
			for _, segment := range q.splitAtCarriers(segments) {
				q.addCarrier(match[1], segment)
			}
		}
	}
}

// splitAtCarriers also treats each ${NAME} of a carrier as a value, because Nomad would paste it into a script.
func (q *fieldQuoter) splitAtCarriers(segments []params.Segment) (result []params.Segment) {
	for _, segment := range segments {
		if segment.IsValue() {
			result = append(result, segment)
			continue
		}
		result = append(result, splitAtMatches(segment.Text, variableReferencePattern, func(reference string) params.Segment {
			variable := strings.TrimSuffix(strings.TrimPrefix(reference, "${"), "}")
			return cmp.Or(q.carriers[variable], params.Segment{Text: reference})
		})...)
	}
	return result
}

func (q *fieldQuoter) getSyntax(path string) fieldSyntax {
	switch {
	case envPathPattern.MatchString(path):
		return syntaxEnv
	case metaPathPattern.MatchString(path):
		return syntaxMeta
	case strings.HasSuffix(path, "].EmbeddedTmpl"):
		return syntaxTemplate
	case q.isScriptArgument(path):
		return syntaxScript
	case configPathPattern.MatchString(path):
		return syntaxConfig
	}
	return syntaxOther
}

// isScriptArgument reports whether path is the script of `sh -c` in a driver's config, a check, an action or a change script.
func (q *fieldQuoter) isScriptArgument(path string) bool {
	match := argumentPathPattern.FindStringSubmatch(path)
	if match == nil {
		return false
	}
	var argumentPaths, args []string
	for _, key := range []string{"entrypoint", "command", "Command", "args", "Args"} {
		argumentPaths = append(argumentPaths, q.texts.listItemPaths(match[1]+"."+key)...)
	}
	for _, argumentPath := range argumentPaths {
		args = append(args, q.texts[argumentPath])
	}
	scriptIndex := params.FindScriptIndex(args)
	return scriptIndex >= 0 && argumentPaths[scriptIndex] == path
}

// getTemplate returns the settings of the template whose text is at path.
func (q *fieldQuoter) getTemplate(path string) params.Template {
	blockPath := strings.TrimSuffix(path, ".EmbeddedTmpl")
	isEnvFile := q.texts[blockPath+".Envvars"] != ""
	return params.Template{
		LeftDelimiter:  cmp.Or(q.texts[blockPath+".LeftDelim"], "{{"),
		RightDelimiter: cmp.Or(q.texts[blockPath+".RightDelim"], "}}"),
		IsEnvFile:      isEnvFile,
		IsScript:       !isEnvFile && params.IsScriptFile(q.texts[blockPath+".DestPath"], q.texts[path]),
	}
}

// splitComputedText handles a string that an HCL function has computed from a value which is not inert, such as
// the result of jsonencode(). The value's position is unknown, so the string must contain no syntax, unless it is
// a variable that has none with tokens, in tokenTexts.
func (q *fieldQuoter) splitComputedText(path string, tokenTexts jobStrings) ([]params.Segment, error) {
	text := q.texts[path]
	tokenText, hasTokenText := tokenTexts[path]
	hasInterpolation := strings.Contains(text, "${") || strings.Contains(text, "%{")
	var isSafe bool
	switch q.getSyntax(path) {
	case syntaxEnv:
		if !hasInterpolation || hasTokenText && !strings.Contains(tokenText, "${") {
			return []params.Segment{{Text: text, Name: envPathPattern.FindStringSubmatch(path)[1]}}, nil
		}
	case syntaxScript:
	case syntaxTemplate:
		template := q.getTemplate(path)
		isSafe = !template.IsScript && !template.IsEnvFile && !strings.Contains(text, template.LeftDelimiter)
	default:
		isSafe = !hasInterpolation
	}
	if !isSafe {
		return nil, fmt.Errorf("%s: %w whose value needs quoting there; compute it in `env`, and read that variable", formatFieldPath(path), errComputedText)
	}
	return []params.Segment{{Text: text}}, nil
}

// rewriteJob replaces each string of job by its quoted segments.
func (q *fieldQuoter) rewriteJob(job *api.Job) (err error) {
	q.addIndirectCarriers()
	rewriteStrings(job, func(path, text string) string {
		segments, isOriginalField := q.segmentsByPath[path]
		if !isOriginalField {
			return text
		}
		quotedText, fieldErr := q.formatField(path, segments)
		if fieldErr != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %w", formatFieldPath(path), fieldErr))
		}
		return quotedText
	})
	return err
}

func (q *fieldQuoter) formatField(path string, segments []params.Segment) (string, error) {
	syntax := q.getSyntax(path)
	switch {
	case syntax == syntaxScript:
		return params.FormatScript(q.splitAtCarriers(segments))
	case !slices.ContainsFunc(segments, params.Segment.IsValue):
		return params.Join(segments), nil
	case syntax == syntaxTemplate:
		return q.getTemplate(path).Format(segments)
	}
	var text strings.Builder
	for _, segment := range segments {
		switch {
		case segment.CanInline():
			text.WriteString(segment.Text)
		case syntax == syntaxConfig:
			// In an HCL template, $${ is an escape.
			precedingText, endsWithDollar := strings.CutSuffix(text.String(), "$")
			if endsWithDollar {
				text.Reset()
				text.WriteString(precedingText + `${"$"}`)
			}
			text.WriteString("${" + segment.Variable + "}")
		case segment.IsShared && (syntax == syntaxEnv || runtimePathPattern.MatchString(path)):
			text.WriteString("${" + segment.Variable + "}")
		case segment.IsShared:
			return "", fmt.Errorf("all dispatches share a parameterized job, so parameter `%s` can be used only in a task's config, env, templates, artifacts and services", segment.Name)
		case syntax == syntaxEnv:
			text.WriteString(escapeDollarSigns(segment.Text))
		default:
			if err := checkNoInterpolation(syntax, segment); err != nil {
				return "", err
			}
			text.WriteString(segment.Text)
		}
	}
	return text.String(), nil
}

// checkNoInterpolation rejects a value that Nomad would modify in a field that has no escape.
func checkNoInterpolation(syntax fieldSyntax, value params.Segment) error {
	pattern := interpolationPattern
	if syntax == syntaxMeta {
		pattern = metaInterpolationPattern
	}
	if reference := pattern.FindString(value.Text); reference != "" {
		return fmt.Errorf("parameter `%s` contains %s, which Nomad would replace in this field; pass it in `env`", value.Name, reference)
	}
	return nil
}

func escapeDollarSigns(value string) string {
	return strings.ReplaceAll(value, "$", "${"+metaVariablePrefix+dollarMetaKey+"}")
}
