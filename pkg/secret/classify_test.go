package secret

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestClassifier(t *testing.T) {
	const (
		harmless = "harmless"
		unknown  = "unknown"
		likely   = "likely credential"
		known    = "known credential"
	)
	for _, testCase := range []struct{ name, value, expected string }{
		{"region", "us-east-1", harmless},
		{"offset", "98765", harmless},
		{"ratio", "-0.25", harmless},
		{"since", "2024-01-01", harmless},
		{"since", "2024-01-01T10:00:00+02:00", harmless},
		{"host", "db2.internal", harmless},
		{"timeout", "30s", harmless},
		{"password", "", harmless},
		{"stagger", "1m30s", harmless},
		{"value", `{"day": "x", "sizes": [1, true, null]}`, harmless},
		{"value", `{"otp": 1234}`, unknown},
		{"value", `["Pw-1"]`, unknown},
		{"value", `{"a:b@c": 1}`, unknown},
		{"note", "hunter2", unknown},
		{"note", "Pw-1", unknown},
		{"note", "two words", unknown},
		{"note", "correct-horse-battery-staple-x", unknown},
		{"card", "4111111111111111", unknown},
		{"door_code", "1234", unknown},
		{"auth.user", "bob", unknown},
		{"primary_key", "id", unknown},
		{"url", "postgres://etl@db:5432/x", unknown},
		{"class", "S3ToRedshiftOperator", unknown},
		{"file", "report20240101T120000Z.csv", unknown},
		{"max_tokens", "100", likely},
		{"http_proxy", "http://proxy:3128", likely},
		{"use_token", "true", likely},
		{"credentials", "/etc/gcp/key.json", likely},
		{"signing_salt", "abc", likely},
		{"note", "q7Zx81LmPa0Rt5Vw", likely},
		{"note", "3f2b8c1e-9d4a-4e6b-8a57-0c1d2e3f4a5b", likely},
		{"password", "x", known},
		{"dbPwd", "1234", known},
		{"aws_access_key", "x", known},
		{"db_url", "postgres://etl:Pw-1@db/x", known},
		{"oracle", "scott/tiger@db:1521/orders", known},
		{"oracle", "jdbc:oracle:thin:scott/tiger@//db:1521/orders", known},
		{"image", "library/alpine@sha256:1234", unknown},
		{"settings", "<server><password>tiger</password></server>", known},
		{"odbc", "Server=db;Pwd=abc;", known},
		{"", "-----BEGIN RSA PRIVATE KEY-----\nabc", known},
		{"endpoint", "webhooks/1234/" + strings.Repeat("ab", 10), known},
		{"errors", "https://" + strings.Repeat("0f", 16) + "@o1.ingest.example.com/2", known},
	} {
		actual := unknown
		switch {
		case IsKnownCredential(testCase.name, testCase.value):
			actual = known
		case IsLikelyCredential(testCase.name, testCase.value):
			actual = likely
		}
		if IsHarmless(testCase.name, testCase.value) {
			actual = strings.Replace(actual, unknown, "", 1) + harmless
		}
		if actual != testCase.expected {
			t.Errorf("%s: %q is classified as %q, expected %q", testCase.name, testCase.value, actual, testCase.expected)
		}
	}
}

func TestRandomTokensAreDetected(t *testing.T) {
	const tokenCount = 2000
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []string{"0123456789abcdef", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"} {
		missedCount := 0
		for range tokenCount {
			token := make([]byte, 24)
			for i := range token {
				token[i] = alphabet[random.IntN(len(alphabet))]
			}
			if IsHarmless("note", string(token)) {
				t.Fatalf("%s is classified as harmless", token)
			}
			if !ContainsRandomToken(string(token)) {
				missedCount++
			}
		}
		if missedCount > tokenCount/200 {
			t.Errorf("missed %d of %d tokens of the alphabet %s, expected at most 0.5%%", missedCount, tokenCount, alphabet)
		}
	}
}

func TestIsHarmlessName(t *testing.T) {
	for name, expected := range map[string]bool{
		"pwd": true, "sslMode": true, "extra__aws__s3_bucket": true, "local/app.env": true, "0": true,
		"q7Zx81LmPa0Rt5Vw": false, "a1b2c3": false, "postgres://etl:Pw-1@db/x": false, "xoxb-1234-abcdefghijklmnop": false,
	} {
		if actual := IsHarmlessName(name); actual != expected {
			t.Errorf("IsHarmlessName(%q) = %t, expected %t", name, actual, expected)
		}
	}
}

func TestRedactByShape(t *testing.T) {
	const text = "update api_token: forbidden at postgres://etl:Pw-1@db/x"
	if actual, expected := RedactCredentials(text), "update api_token: forbidden at postgres://etl:(secret)@db/x"; actual != expected {
		t.Errorf("RedactCredentials = %q, expected %q", actual, expected)
	}
	if actual, expected := RedactLogLine("DB_PASSWORD=x y"), "DB_PASSWORD=(secret) y"; actual != expected {
		t.Errorf("RedactLogLine = %q, expected %q", actual, expected)
	}
}
