package connections

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// The fields that a declaration may omit in order to preserve their live values.
const (
	extraField    = "extra"
	passwordField = "password"
)

func listManagedFields(declared *desired.Connection) []string {
	var fields []string
	if declared.StoredExtra != nil {
		fields = append(fields, extraField)
	}
	if declared.Password != nil {
		fields = append(fields, passwordField)
	}
	return fields
}

// setLiveValue describes the stored connection for the data-loss guard.
func setLiveValue(object *reconcile.ObjectState, live airflow.Connection) {
	hasExtra := live.Extra != nil && !live.Extra.IsZero() && live.Extra.Reveal() != "{}"
	if hasExtra || live.Extra == nil {
		object.StoredData = append(object.StoredData, reconcile.StoredData{Field: extraField, Unconfirmed: live.Extra == nil})
	}
	if live.HasPassword == nil || *live.HasPassword {
		object.StoredData = append(object.StoredData, reconcile.StoredData{Field: passwordField, Unconfirmed: live.HasPassword == nil})
		return
	}
	if live.Extra == nil || strings.Contains(live.Extra.Reveal(), airflow.Mask) {
		return
	}
	liveDeclaration := desired.Connection{Type: secret.Plain(live.Type), Host: live.Host, Port: secret.Plain(formatPort(live.Port)), Schema: live.Schema, Login: live.Login}
	if hasExtra {
		liveDeclaration.StoredExtra = new(desired.NewDocument(*live.Extra))
	}
	object.LiveValue = liveDeclaration.CanonicalValue()
}
