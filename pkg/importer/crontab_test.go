package importer_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

const workerWarning = "now run on an Airflow worker"

var crontabCases = []importertest.Case{
	{
		Name: "variables apply to the following lines",
		Input: `# m h dom mon dow command
MAILTO=ops@example.com
SHELL=/bin/bash
*/5	9-17 * * mon-fri   /opt/poll  --all # quietly

PATH = "/opt/bin:/usr/bin"
CRON_TZ=Europe/Berlin
HOME=/srv
# damper: backup
@daily tar czf b-$(date +\%F).tgz ${env:SET}
`,
		Expected: `
cron:
  job-1: {schedule: "*/5 9-17 * * mon-fri", command: "/opt/poll  --all # quietly", env: {SHELL: /bin/bash}}
  backup:
    schedule: "@daily"
    command: tar czf b-$(date +%F).tgz $${env:SET}
    timezone: Europe/Berlin
    cwd: /srv
    env: {SHELL: /bin/bash, PATH: "/opt/bin:/usr/bin", HOME: /srv}`,
		ExpectedWarnings: []string{"in:2: MAILTO", workerWarning},
	},
	{
		Name:             "braces are literal",
		Input:            "@hourly echo '{{ ds }}'",
		Expected:         `cron: {job-1: {schedule: "@hourly", command: "echo '{{ ds }}'", jinja: false}}`,
		ExpectedWarnings: []string{workerWarning},
	},
	{
		Name:  "secrets move to variables",
		Input: "PGPASSWORD=s3cr3t\n@daily curl https://u:s3cr3t-2@h/\n@weekly docker ps --format '{{.ID}}'\n",
		Expected: `
variables:
  secret_job_1_command: ${env:VARIABLE_SECRET_JOB_1_COMMAND}
  secret_pgpassword: ${env:VARIABLE_SECRET_PGPASSWORD}
  secret_job_2_command: ${env:VARIABLE_SECRET_JOB_2_COMMAND}
cron:
  job-1: {schedule: "@daily", command: "curl https://u:{{ var.value.secret_job_1_command }}@h/", env: {PGPASSWORD: "{{ var.value.secret_pgpassword }}"}}
  job-2: {schedule: "@weekly", command: "{{ var.value.secret_job_2_command }}", env: {PGPASSWORD: "{{ var.value.secret_pgpassword }}"}}`,
		ExpectedWarnings: []string{"`secret_pgpassword`", "`secret_job_1_command`", workerWarning, "`secret_job_2_command`"},
	},
	{
		Name:  "schedules that Airflow would read differently",
		Input: "0 5-5 * * * a\n-0 0 * * 5-7/2 -n b\n0 0 1-31 * mon c\n0 0 */1 * sun-sun d",
		Expected: `cron: {job-1: {schedule: "0 5 * * *", command: a}, job-2: {schedule: "0 0 * * 5,0", command: b},
			job-3: {schedule: "0 0 * * *", command: c}, job-4: {schedule: "0 0 * * 0", command: d}}`,
		ExpectedWarnings: []string{workerWarning},
	},
	{
		Name:             "variable syntax",
		Input:            "'A' = ' x '\nB=y # z\nC=\nLOGNAME=u\n@daily a",
		Expected:         `cron: {job-1: {schedule: "@daily", command: a, env: {A: " x ", B: "y # z", C: ""}}}`,
		ExpectedWarnings: []string{"LOGNAME", workerWarning},
	},
	{Name: "comment after a quoted value", Input: `A="s3cr3t" # note`, ExpectedError: "in:1: cron rejects a quoted value"},
	{Name: "reversed range", Input: "0 22-2 * * * a", ExpectedError: "cron rejects the hour field `22-2`"},
	{Name: "step after a value", Input: "5/10 * * * * a", ExpectedError: "a step only after a range"},
	{Name: "last day", Input: "0 0 L * * a", ExpectedError: "not a value from 1 to 31"},
	{Name: "preset of Airflow", Input: "@once a", ExpectedError: "cron has no preset @once"},
	{Name: "six fields", Input: "0 0 * * * * a", ExpectedError: "five time fields"},
	{Name: "reboot", Input: "\n@reboot /opt/feed", ExpectedError: "in:2: Airflow cannot express @reboot"},
	{Name: "random time", Input: "0~30 1 * * * a", ExpectedError: "written with ~"},
	{Name: "random delay", Input: "RANDOM_DELAY=5\n@daily a", ExpectedError: "in:1: Airflow cannot express RANDOM_DELAY"},
	{Name: "unescaped percent", Input: `@daily mail -s a\\%s3cr3t`, ExpectedError: "unescaped %"},
	{Name: "day and weekday", Input: "0 1 */2 * mon a", ExpectedError: "cron runs when both match"},
	{Name: "unsupported shell", Input: "SHELL=/bin/zsh\n@daily a", ExpectedError: "this SHELL"},
	{Name: "system crontab", Input: "17 * * * * root run-parts /etc/cron.hourly", ExpectedError: "system crontab"},
	{Name: "too few fields", Input: "0 1 * * a", ExpectedError: "five time fields"},
	{Name: "duplicate name", Input: "# damper: a\n@daily a\n# cron-pydantic: a\n@daily b", ExpectedError: "declared twice"},
}

func TestCrontab(t *testing.T) { importertest.RunCases(t, "crontab", crontabCases) }
func FuzzCrontab(f *testing.F) { importertest.FuzzFormat(f, "crontab", crontabCases) }
