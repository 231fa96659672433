package desired_test

import (
	"fmt"
	"testing"
)

func TestDecodedURIQueryKeepsFingerprints(t *testing.T) {
	connection := mustLoadYAML(t, `connections: {c: {uri: "http://h/?verify=false&&timeout=30&id=007&a=%5B1%5D"}}`).Connections["c"]
	decodedConnection := connection.WithDecodedURIQuery()
	if actual, expected := decodedConnection.StoredExtra.Text.Reveal(), `{"verify":false,"timeout":30,"id":"007","a":[1]}`; actual != expected {
		t.Errorf("decoded extra = %s, expected %s", actual, expected)
	}
	if actual, expected := fmt.Sprint(decodedConnection.Spec(), decodedConnection.CanonicalValue()), fmt.Sprint(connection.Spec(), connection.CanonicalValue()); actual != expected {
		t.Errorf("fingerprint input = %s, expected %s", actual, expected)
	}
}

func TestConnectionURIExpandsToFields(t *testing.T) {
	for uri, expected := range map[string]string{
		"postgresql://u:p%2Fw@db:5432/a%20b?sslmode=require&Z=1+2": `postgres u p/w db 5432 a b {"sslmode":"require","Z":"1 2"}`,
		"google-cloud-platform://?__extra__=%7B%22n%22%3A1%7D":     `google_cloud_platform      {"n":1}`,
		"http://https://u:p@w@example.com":                         "http u p@w https://example.com   ",
		"redis://:pw@[::1]:6379/0":                                 "redis  pw ::1 6379 0 ",
	} {
		connection := mustLoadYAML(t, fmt.Sprintf("connections: {c: {uri: %q}}", uri)).Connections["c"]
		var password, extra string
		if connection.Password != nil {
			password = connection.Password.Reveal()
		}
		if connection.StoredExtra != nil {
			extra = connection.StoredExtra.Text.Reveal()
		}
		if actual := fmt.Sprintf("%s %s %s %s %s %s %s", connection.Type, connection.Login, password, connection.Host, connection.Port, connection.Schema, extra); actual != expected {
			t.Errorf("%s:\n  actual: %q\nexpected: %q", uri, actual, expected)
		}
	}
}
