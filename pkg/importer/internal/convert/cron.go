package convert

import (
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// ConvertCronSchedule normalizes schedule. It records an error if Airflow does not
// support the schedule, or would run it at different times than cron.
func (c *Converter) ConvertCronSchedule(pos yamlnode.Pos, schedule string) *yamlnode.Node {
	fields := strings.Fields(schedule)
	switch {
	case strings.EqualFold(schedule, "@reboot"):
		c.Errors.Add(pos, "Airflow cannot express @reboot; keep this line in cron, or declare it under `programs`")
	case strings.Contains(schedule, "~"):
		c.Errors.Add(pos, "Airflow cannot express a random time, written with ~; use a fixed time")
	case len(fields) == 5 && fields[2] != "*" && fields[4] != "*" && (fields[2][0] == '*' || fields[4][0] == '*'):
		c.Errors.Add(pos, "Airflow cannot express a day and a weekday of which one starts with *: cron runs when both match, and Airflow when either does")
	}
	return nodes.NewString(pos, strings.Join(fields, " "))
}

var unescapedPercentPattern = regexp.MustCompile(`(^|[^\\])(\\\\)*%`)

// ConvertCronCommand returns command as cron passes it to the shell.
func (c *Converter) ConvertCronCommand(command *yamlnode.Node) *yamlnode.Node {
	text := command.Text.Reveal()
	if unescapedPercentPattern.MatchString(text) {
		c.Errors.Add(command.Pos, `Airflow cannot express an unescaped %%, after which cron sends the rest of the line to the command's stdin; write \%% for the character`)
	}
	if command.Text.IsSecret() {
		return command
	}
	return nodes.NewString(command.Pos, strings.ReplaceAll(strings.TrimSpace(text), `\%`, "%"))
}

// BuildCronEntry returns an entry of the `cron` section. variables is the crontab's
// environment, which includes variables that configure cron itself.
func (c *Converter) BuildCronEntry(name string, schedule, command, variables *yamlnode.Node) *yamlnode.Node {
	entry := schedule.Wrap("schedule")
	nodes.SetField(entry, "command", command)
	env := nodes.NewMap(variables.Pos)
	for _, field := range variables.Fields {
		value := nodes.GetText(field.Value)
		switch {
		case field.Key == "CRON_TZ":
			nodes.SetFieldIfNotEmpty(entry, "timezone", field.Value)
		case field.Key == "RANDOM_DELAY":
			c.Errors.Add(field.Pos, "Airflow cannot express RANDOM_DELAY; remove it, and sleep in the command if necessary")
		case field.Key == "SHELL" && !strings.HasSuffix(value, "/sh") && !strings.HasSuffix(value, "/bash"):
			c.Errors.Add(field.Pos, "Airflow cannot express this SHELL, since Bash runs the command; start the other shell in the command")
		case field.Key == "MAILTO" || field.Key == "MAILFROM":
			if value != "" {
				c.Warnings.Add(field.Pos, "%s is not imported: output goes to the task's log, and `alerts` report failures", field.Key)
			}
		case field.Key == "LOGNAME":
			c.Warnings.Add(field.Pos, "LOGNAME is not imported: cron does not let a crontab set it")
		case field.Key == "HOME":
			nodes.SetFieldIfNotEmpty(entry, "cwd", field.Value)
			fallthrough
		default:
			env.Fields = append(env.Fields, field)
		}
	}
	nodes.SetFieldIfNotEmpty(entry, "env", env)

	// cron treats braces as literal text. To preserve that behavior, disable Jinja; if secrets
	// require Jinja, move each value that contains braces into a variable instead.
	hasSecrets := nodes.HasMatchingScalar("", entry, secretscan.IsTaskSecret)
	if !hasSecrets && UsesJinja(entry) {
		nodes.SetField(entry, "jinja", nodes.NewBool(command.Pos, false))
	}
	return nodes.MapScalars(entry, nil, func(path []string, scalar *yamlnode.Node) *yamlnode.Node {
		key := path[len(path)-1]
		if len(path) == 1 {
			key = name + "_" + key
		}
		if hasSecrets && UsesJinja(scalar) {
			return nodes.NewString(scalar.Pos, c.declareSecretVariable(key, scalar.Pos, scalar.Text.AsSecret()))
		}
		return c.ExtractTaskSecrets(key, scalar)
	})
}
