package importer_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func TestLiteralSecretsAreExternalized(t *testing.T) {
	for _, input := range []string{
		`db_password: s3cr3t`, `DB_PASS: s3cr3t`, `stripeKey: s3cr3t`, `pin: 7351`, `credentials: {user: {id: s3cr3t}}`,
		`tokens: [s3cr3t]`, `db: {pwd: 7351}`, `db: '{"nested": {"api-key": "s3cr3t"}}'`, `db: "{'password': 's3cr3t'}"`,
		`dsn: "postgres://u:s3cr3t@h/db"`, `dsn: "postgres://u:a/b@s3cr3t@h/db"`, `odbc: "Server=h;PWD=s3cr3t;"`, `url: "https://h/?a=1&sig=s3cr3t"`,
		`hook: "https://hooks.slack.com/services/T0/B0/s3cr3t"`, `header: "Bearer s3cr3t-s3cr3t"`, `bot: xoxb-s3cr3t-0123456789`,
		`pem: "-----BEGIN RSA PRIVATE KEY-----\ns3cr3t"`, `cmd: "tool --password s3cr3t"`, `cmd: "mysqldump -u root -ps3cr3t db"`,
		`cmd: "OPTS='-x --token=s3cr3t' run"`, `cmd: "curl -H 'X-Api-Key: s3cr3t' h"`, `cmd: "curl -u me:s3cr3t h"`, `cmd: [run, --password, s3cr3t]`,
	} {
		result, errs := importertest.Convert("airflow-variables", input, nil)
		if errs != nil {
			t.Fatal(errs)
		}
		containsSecret := func(text string) bool { return strings.Contains(text, "s3cr3t") || strings.Contains(text, "7351") }
		if value := result.Tree.JSON(); !value.IsSecret() || !containsSecret(value.Reveal()) {
			t.Errorf("%s: the value is missing or not marked as secret", input)
		}
		tree, references := importer.ExternalizeSecrets(result.Tree)
		output := string(yamlnode.Encode(tree))
		if containsSecret(output) || len(references) != 1 || !strings.Contains(output, "${env:"+references[0].Name+"}") {
			t.Errorf("%s: expected one reference and no secret; references: %v, output:\n%s", input, references, output)
		}
	}
}

func TestExternalizeSecretsReplacesOnlySecrets(t *testing.T) {
	importertest.RunCases(t, "airflow-variables", []importertest.Case{
		{
			Name:     "non-secret values",
			Input:    `{partition_key: day, max_tokens: 100, use_proxy: true, password: "", url: "https://h:80/a@b", cmd: "run --token $TOKEN"}`,
			Expected: `variables: {partition_key: day, max_tokens: 100, use_proxy: true, password: "", url: "https://h:80/a@b", cmd: "run --token $TOKEN"}`,
		},
		{
			Name:     "colliding names get a suffix",
			Input:    `{a-token: x, a_token: y, 密码_token: z}`,
			Expected: `variables: {a-token: "${env:VARIABLE_A_TOKEN}", a_token: "${env:VARIABLE_A_TOKEN__2}", 密码_token: "${env:VARIABLE_TOKEN}"}`,
		},
		{Name: "a secret number keeps its type", Input: `{db: {pin: 1234, host: h}}`, Expected: `variables: {db: "${env:VARIABLE_DB}"}`},
	})
}
