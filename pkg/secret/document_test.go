package secret

import (
	"fmt"
	"strings"
	"testing"
)

func TestLookupKey(t *testing.T) {
	document := NewDocument([]byte(`{"password": "hunter2", "port": 12345678901234567890, "tls.crt": "pem", "empty": null,
		"db": {"users": [{"name": "a"}, {"name": "b"}], "tls.key": "nested"}}`))
	for key, expected := range map[string]string{
		"password": "hunter2", "port": "12345678901234567890", "tls.crt": "pem", "empty": "",
		"db.tls.key": "nested", "db.users.1.name": "b", "db.users": `[{"name":"a"},{"name":"b"}]`,
	} {
		if actual, isFound := document.LookupKey(key); !isFound || actual != expected {
			t.Errorf("LookupKey(%q) = %q, %v; expected %q", key, actual, isFound, expected)
		}
	}
	for _, key := range []string{"absent", "password.x", "db.users.2", "db.", "empty.x"} {
		if actual, isFound := document.LookupKey(key); isFound {
			t.Errorf("LookupKey(%q) = %q, expected no value", key, actual)
		}
	}
	if text := fmt.Sprintf("%v %+v %#v", document, document, document); strings.Contains(text, "hunter2") {
		t.Errorf("formatting a document reveals its content: %s", text)
	}
}
