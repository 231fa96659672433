package airflowkind

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// formatFields lists the fields that are hidden or differ, in the format of a plan.
func formatFields(fields []reconcile.Field) string {
	var lines []string
	for _, field := range fields {
		switch {
		case field.Hidden:
			lines = append(lines, field.Name+" hidden")
		case field.Desired == nil || field.Live == nil || field.Desired.Reveal() != field.Live.Reveal():
			lines = append(lines, fmt.Sprintf("%s: %v > %v", field.Name, field.Live, field.Desired))
		}
	}
	return strings.Join(lines, "; ")
}

func TestDocumentFields(t *testing.T) {
	// An empty verbatim result equals the reserialised one, and "-" means no difference.
	for _, test := range []struct{ declared, live, reserialised, verbatim string }{
		{declared: "text", live: "text"},
		{declared: "12", live: "12"},
		{declared: `{"b":1,"a":"é"}`, live: `{"a": "\u00e9", "b": 1}`},
		{declared: `{"a":1,"a":2}`, live: `{"a": 2}`},
		{declared: `{"a":NaN}`, live: `{"a": NaN}`},
		{declared: "1.10", live: "1.1", reserialised: "v hidden", verbatim: "v: 1.1 > 1.10"},
		{declared: "1.1", live: "1.1", reserialised: "v hidden", verbatim: "-"},
		{declared: " 5 ", live: "5", reserialised: "v hidden", verbatim: "v: 5 >  5 "},
		{declared: "-0", live: "0", reserialised: "v hidden", verbatim: "v: 0 > -0"},
		{declared: "1234e567", live: "Infinity", reserialised: "v hidden", verbatim: "v: Infinity > 1234e567"},
		{declared: `[1e3]`, live: `[1000.0]`, reserialised: "v[0] hidden", verbatim: "v[0]: 1000.0 > 1e3"},
		{declared: "1", live: "1.0", reserialised: "v: 1.0 > 1"},
		{declared: "9007199254740993", live: "9007199254740992", reserialised: "v: 9007199254740992 > 9007199254740993"},
		{declared: `{"a":"1"}`, live: `{"a": 1}`, reserialised: `v.a: 1 > "1"`},
		{declared: `{"a.b":null}`, live: `{"c": {}}`, reserialised: `v["a.b"]: <nil> > null; v.c: {} > <nil>`},
		{declared: `[1,2]`, live: `[1]`, reserialised: "v: [1] > [1,2]"},
		{declared: `{"a":1}`, live: `[1]`, reserialised: `v: [1] > {"a":1}`},

		{declared: "anything", live: "***", reserialised: "v hidden"},
		{declared: "a pw b", live: "a *** b", reserialised: "v hidden"},
		{declared: "*pw* b", live: "***** b", reserialised: "v hidden"},
		{declared: "a pw b", live: "a *** c", reserialised: "v: a *** c > a pw b"},
		{declared: `{"token":{"a":1}}`, live: `{"token": "***"}`, reserialised: "v.token hidden"},
		{declared: `{"user":"u","token":"abcd"}`, live: `{"user": "x", "token": "***"}`, reserialised: `v.user: "x" > "u"; v.token hidden`},
		{declared: "text", live: `{"password": "p"}`, reserialised: "v: (secret) > text"},
	} {
		expectedByMode := map[bool]string{false: test.reserialised, true: test.reserialised}
		if test.verbatim != "" {
			expectedByMode[true] = strings.TrimPrefix(test.verbatim, "-")
		}
		for verbatim, expected := range expectedByMode {
			document := Document{FieldName: "v", Desired: desired.NewDocument(secret.Plain(test.declared)), Live: reconcile.PlainValue(test.live), Verbatim: verbatim}
			if actual := formatFields(document.Fields()); actual != expected {
				t.Errorf("%s returned as %s, verbatim %t:\n actual %s\nexpected %s", test.declared, test.live, verbatim, actual, expected)
			}
		}
	}
}

func TestSecretJSONIsComparedButReportedAsOneField(t *testing.T) {
	declared := desired.NewDocument(secret.New(`{"k":1}`))
	for live, expected := range map[string]string{`{"k": 1}`: "", `{"k": "***"}`: "v hidden", `{"j": 1}`: `v: {"j": 1} > (secret)`} {
		if actual := formatFields(Document{FieldName: "v", Desired: declared, Live: reconcile.PlainValue(live)}.Fields()); actual != expected {
			t.Errorf("returned as %s: actual %q, expected %q", live, actual, expected)
		}
	}
}
