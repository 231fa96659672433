package desired_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

// secretFields has one document for each secret field. VALUE is in block style, where YAML reads it up to the end of the line.
var secretFields = []string{
	"connections:\n  c:\n    type: http\n    password: VALUE",
	"connections:\n  c:\n    type: http\n    extra:\n      nested:\n        api_key: VALUE",
	"connections:\n  c:\n    uri: VALUE",
	"variables:\n  vendor_token: VALUE",
	"variables:\n  db_pass: VALUE",
	"connections:\n  c:\n    type: odbc\n    extra:\n      PWD: VALUE",
	"variables:\n  v:\n    secret: true\n    value: VALUE",
	"variables:\n  v:\n    value:\n      password: VALUE",
	"airflow:\n  password: VALUE",
	"airflow:\n  token: VALUE",
	"airflow:\n  client_id: a\n  client_secret: VALUE",
	"airflow:\n  headers:\n    X-Auth: VALUE",
	"nomad:\n  token: VALUE",
	"alerts:\n  a:\n    pagerduty: VALUE",
	"alerts:\n  a:\n    webhook: http://h\n    username: u\n    password: VALUE",
	"hosts:\n  h:\n    password: VALUE",
	"host_defaults:\n  password: VALUE",
	"jobs:\n  j:\n    file: j.hcl\n    vars:\n      db_password: VALUE",
	"programs:\n  p:\n    command: x\n    env:\n      DB_PASSWORD: VALUE",
}

func loadSecretField(t *testing.T, document, value string) error {
	t.Helper()
	_, err := loadertest.Files{"s.yaml": strings.Replace(document, "VALUE", value, 1) + "\n"}.LoadState(t)
	return err
}

const placeholderMessage = "the secret is a placeholder"

func TestEverySecretFieldRejectsPlaceholder(t *testing.T) {
	for _, document := range secretFields {
		err := loadSecretField(t, document, `"${hunter2}"`)
		loadertest.AssertErrorContains(t, err, placeholderMessage, "${env:NAME}", "!!str")
	}
}

func TestEverySecretFieldRejectsUnquotedIndicator(t *testing.T) {
	values := []string{"&hunter2", "&hunter2 x", "&hunter2!$", "*hunter2", "*hunter2!$", "!hunter2", "!!hunter2", "! hunter2", "!hunter2^{",
		"#hunter2", "@hunter2", "%hunter2", "`hunter2", "|hunter2", ">hunter2", ",hunter2", "]hunter2", "- hunter2", ""}
	for _, document := range secretFields {
		for _, value := range values {
			if err := fmt.Sprint(loadSecretField(t, document, value)); !strings.Contains(err, "quote a string") || strings.Contains(err, "hunter2") {
				t.Errorf("%q with %q: error = %s, expected the advice to quote, and no secret", document, value, err)
			}
		}
	}
	for _, value := range []string{"null", "~", "[hunter2]", "{hunter2}"} {
		loadertest.AssertErrorContains(t, loadSecretField(t, secretFields[0], value), "quote a string")
	}
}

func TestPlaceholderSyntaxes(t *testing.T) {
	for _, placeholder := range []string{
		"${DB_PW}", "${vault2:db#pw}", "${DB_PW:-x}", "${ENV:PW}", "${oc.env:PW}", "${{ secrets.PW }}", "${DB_PW", "$DB_PW", "$db_pw", "$env:PW", "$(cat pw)", "`cat pw`",
		"{{ .Values.pw }}", "{{resolve:ssm:pw}}", "{% pw %}", "<%= pw %>", "[[ .pw ]]", "%DB_PW%", "%(ENV_PW)s", "#{pw}", "#{pw}#", "{pw}", "((db.pw))",
		"<password>", "<path:kv/db#pw>", "__DB_PW__", "@DB_PW@", "ENC[AES256_GCM,data:x]", "$ANSIBLE_VAULT;1.1\n0a", "ref+vault://a#b", "op://v/i/pw", "vault:kv/db#pw",
		"(secret)", "***", "postgres://etl:***@db", " ${DB_PW}\n", "Bearer ${TOKEN}",
	} {
		if err := loadSecretField(t, secretFields[0], fmt.Sprintf("%q", placeholder)); !strings.Contains(fmt.Sprint(err), placeholderMessage) {
			t.Errorf("%q: error = %v, expected a placeholder error", placeholder, err)
		}
		password := mustLoadYAML(t, fmt.Sprintf("connections: {c: {type: http, password: !!str %q}}", placeholder)).Connections["c"].Password
		if password.Reveal() != placeholder {
			t.Errorf("with !!str, password = %q, expected %q", password.Reveal(), placeholder)
		}
	}
}

func TestPlaceholderInsideSecretIsRejected(t *testing.T) {
	assertSingleErrors(t, map[string]string{
		`connections: {c: {uri: "postgres://u:${DB_PW}@h/db"}}`:                                                        placeholderMessage,
		`connections: {c: {uri: "postgres://${env:SET}:$DB_PW@h/db"}}`:                                                 placeholderMessage,
		`connections: {c: {uri: "aws://?region=a&aws_secret_access_key=${KEY}"}}`:                                      placeholderMessage,
		`connections: {c: {type: http, extra: '{"a": [{"token": "{{ token }}"}]}'}}`:                                   placeholderMessage,
		`variables: {v: '{"db_pass": "${DB_PW}"}'}`:                                                                    placeholderMessage,
		"values: {pw: '${DB_PW}'}\nairflow: {password: '${values.pw}'}":                                                placeholderMessage,
		"airflow: {password: '${values.pw}'}":                                                                          "`values` has no `pw`",
		`jobs: {j: {spec: {task_groups: [{name: g, tasks: [{name: t, driver: exec, env: {PASSWORD: "{{ pw }}"}}]}]}}}`: placeholderMessage,
	})
}

func TestTextThatResemblesPlaceholderIsAccepted(t *testing.T) {
	for _, yaml := range []string{
		`connections: {a: {type: http, password: "$ecret1"}, b: {type: http, password: "a${b}c"}, c: {type: http, password: "$2b$12$abc"}}`,
		`connections: {a: {type: http, password: "${env:REF}"}, b: {type: http, password: "$${env:SET}"}, c: {type: http, password: "${env:UNSET}"}}`,
		`connections: {c: {type: http, password: "", extra: {token: null, path: "${HOME}"}}, d: {type: http, extra: '{"token": null}'}}`,
		"connections: {a: {type: http, password: &shared x}, b: {type: http, password: *shared}}",
		`variables: {template: "{{ ds }}", api_token: '{"a": [[1]]}', private_key: "<Key>a</Key>", image: &unused app}`,
		"airflow:\n  headers:\n  token_file: $HOME",
		`cron: {c: {schedule: "@daily", command: x, env: {PGPASSWORD: "{{ var.value.password }}"}}}`,
		`jobs: {j: {spec: {task_groups: [{name: g, tasks: [{name: t, driver: exec, env: {TOKEN: "${VAULT_TOKEN}", SECRETS: "${NOMAD_SECRETS_DIR}"}}]}]}}}`,
	} {
		if _, err := (loadertest.Files{"s.yaml": yaml}).ReadTree(t).BuildState(loader.Selection{}); err != nil {
			t.Errorf("%s\n%v", yaml, err)
		}
	}
}
