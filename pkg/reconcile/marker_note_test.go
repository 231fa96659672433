package reconcile

import (
	"strings"
	"testing"
)

func TestMarkerUpdateHasNote(t *testing.T) {
	const keptConfig = "variables: {a: {value: 1, drift: keep}}"
	const secretConfig = "variables: {a: {value: '${env:TOKEN}', drift: keep}}"
	for name, test := range map[string]struct {
		applied, declared string
		erasesMarker      bool
		options           Options
		expectedNote      string
	}{
		"protect":     {applied: "variables: {a: 1}", declared: "variables: {a: {value: 1, protect: false}}", expectedNote: "protect: unset -> false"},
		"description": {applied: "variables: {a: {value: 1, description: text}}", declared: "variables: {a: 1}", expectedNote: "`description`"},
		"declaration": {applied: keptConfig, declared: "variables: {a: {value: 1, drift: keep, secret: true}}", expectedNote: "changed declaration"},
		"erased":      {applied: keptConfig, declared: keptConfig, erasesMarker: true, expectedNote: "restores the ownership marker"},
		"new key":     {applied: secretConfig, declared: secretConfig, options: withKey("key"), expectedNote: "fingerprint of the secrets"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newFakeServer(t)
			server.env["TOKEN"] = "token-value"
			server.applyAndExpect(test.applied, "create a")
			if test.erasesMarker {
				server.variables["a"] = storedVariable{value: "1"}
			}
			change := server.dryRun(test.declared, test.options).Changes[0]
			if change.Action != ActionUpdateMarker || !strings.Contains(strings.Join(change.Notes, "\n"), test.expectedNote) {
				t.Errorf("action %q with notes %q, expected a marker update with the note %q", change.Action, change.Notes, test.expectedNote)
			}
		})
	}
}
