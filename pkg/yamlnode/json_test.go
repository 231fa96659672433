package yamlnode

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/secret"
)

func TestParseJSONPreservesKeyOrderAndNumberLiterals(t *testing.T) {
	for text, expected := range map[string]string{
		` {"b": [1.50, -0, 1E400], "a": {}} `: `{"b":[1.50,-0,1E400],"a":{}}`,
		`[true, false, null, [], "<\u0026>"]`: `[true,false,null,[],"<&>"]`,
		`{"a": 1, "a": 2}`:                    `{"a":1,"a":2}`,
		`"\ud83d"`:                            "\"\ufffd\"",
	} {
		node, ok := ParseJSON(secret.Plain(text))
		if !ok {
			t.Errorf("ParseJSON rejected %s", text)
		} else if actual := node.JSON().Reveal(); actual != expected {
			t.Errorf("ParseJSON(%s) = %s, expected %s", text, actual, expected)
		}
	}
}

func TestParseJSONRejectsInvalidJSON(t *testing.T) {
	deeplyNestedJSON := strings.Repeat("[", 20000) + strings.Repeat("]", 20000)
	for _, text := range []string{"", "[1,", "{a: 1}", "1 2", "NaN", deeplyNestedJSON} {
		if _, ok := ParseJSON(secret.Plain(text)); ok {
			t.Errorf("ParseJSON accepted %.20s", text)
		}
	}
}
