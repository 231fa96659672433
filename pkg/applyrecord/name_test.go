package applyrecord

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

func TestNameIsNeverSensitive(t *testing.T) {
	for _, key := range []reconcile.RecordKey{{}, {Owner: "data"}, {Owner: "secrets-team", Environment: "prod"}, {Owner: "data", Environment: "Password"}} {
		name := formatName(key)
		if secret.IsSensitiveName(name) || !strings.HasPrefix(name, formatName(reconcile.RecordKey{Owner: key.Owner})) {
			t.Errorf("formatName(%+v) = %q, expected a name that is not sensitive and starts with the owner's", key, name)
		}
	}
}
