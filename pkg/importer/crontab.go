package importer

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var (
	cronNamePattern     = regexp.MustCompile(`(?i)^#\s*(?:damper|cron-pydantic):\s*(\S.*)$`)
	cronVariablePattern = regexp.MustCompile(`^(?:([A-Za-z_]\w*)|"([A-Za-z_]\w*)"|'([A-Za-z_]\w*)')\s*=\s*(.*)$`)
	// A quoted value ends at the next quote of the same type, and no text may follow that quote.
	cronValuePattern = regexp.MustCompile(`^(?:"([^"]*)"|'([^']*)'|([^"'].*)?)$`)
	// A - before the schedule and a -n before the command only reduce cron's log and mail.
	cronJobPattern = regexp.MustCompile(`^-?(@\w+|[\d*~]\S*(?:\s+\S+){4})\s+(?:-n\s+)?([^\s*].*)$`)
	// Only its path identifies a system crontab, but a command rarely has the name of one of these accounts.
	cronUserPattern = regexp.MustCompile(`^(root|nobody|www-data|daemon|ubuntu|ec2-user)\s`)
)

// maxCronVariables limits the size of the output, in which every job repeats the variables.
const maxCronVariables = 100

// convertCrontab converts a user crontab. A system crontab is an error.
func convertCrontab(converter *convert.Converter, file convert.File) {
	if !converter.CheckLineCount(file) {
		return
	}
	isSystemCrontab := filepath.Base(filepath.Dir(file.Path)) == "cron.d" || strings.HasSuffix(file.Path, "etc/crontab")
	variables := nodes.NewMap(yamlnode.Pos{File: file.Path})
	var jobName string
	var jobCount, expandedBytes int
	for pos, line := range file.Lines() {
		line = strings.TrimSpace(line)
		if match := cronNamePattern.FindStringSubmatch(line); match != nil {
			jobName = match[1]
		}
		variableMatch := cronVariablePattern.FindStringSubmatch(line)
		jobMatch := cronJobPattern.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "#"):
		case len(variables.Fields) > maxCronVariables || expandedBytes > yamlnode.MaxExpansion:
			converter.Errors.Add(pos, "crontab exceeds the limit of %d variables, or of 64 MiB of variables summed over all jobs", maxCronVariables)
			return
		case variableMatch != nil: // applies to the following lines
			name := strings.Join(variableMatch[1:4], "")
			variables = nodes.OmitKeys(variables, name)
			nodes.SetField(variables, name, parseCronValue(converter, pos, variableMatch[4]))
		case jobMatch == nil:
			converter.Errors.Add(pos, "expected NAME=value, or five time fields and a command")
		case isSystemCrontab || cronUserPattern.MatchString(jobMatch[2]):
			converter.Errors.Add(pos, "Airflow cannot express the user of a system crontab; remove that field, and import a copy from another directory")
		default:
			jobCount++
			if jobCount == 1 {
				converter.Warnings.Add(pos, "these commands now run on an Airflow worker, as its user, in an empty directory unless an entry has `cwd`, and in UTC unless it has `timezone`")
			}
			jobName = cmp.Or(jobName, "job-"+strconv.Itoa(jobCount))
			expandedBytes += variables.ExpandedSize()
			schedule := convertCrontabSchedule(converter, pos, jobMatch[1])
			command := converter.ConvertCronCommand(nodes.NewString(pos, jobMatch[2]))
			entry := converter.BuildCronEntry(jobName, schedule, command, variables)
			if now := converter.Options.Now; !now.IsZero() {
				// Without a start date, Airflow would immediately repeat cron's last run.
				nodes.SetField(entry, "start_date", nodes.NewString(pos, now.UTC().Format("2006-01-02T15:04Z")))
			}
			converter.DeclareObject("cron", jobName, pos, entry)
			jobName = ""
		}
	}
}

func parseCronValue(converter *convert.Converter, pos yamlnode.Pos, text string) *yamlnode.Node {
	match := cronValuePattern.FindStringSubmatch(text)
	if match == nil {
		converter.Errors.Add(pos, "cron rejects a quoted value that is unclosed or has text after it; move a comment to a line of its own")
		return nodes.NewString(pos, "")
	}
	return nodes.NewString(pos, strings.Join(match[1:], ""))
}

func convertCrontabSchedule(converter *convert.Converter, pos yamlnode.Pos, schedule string) *yamlnode.Node {
	airflowSchedule, err := translateCronSchedule(schedule)
	if err != nil {
		converter.Errors.Add(pos, "%v", err)
	}
	return converter.ConvertCronSchedule(pos, airflowSchedule)
}
