package connections

import (
	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

// listLiveSpecs implements ObjectState.ListLiveSpecs. The last applied
// declaration may have had the declared password, a literal one or none, and need not have managed `extra`.
func listLiveSpecs(declared *desired.Connection, live airflow.Connection) [][]secret.Text {
	selectValue := func(declared, live secret.Text) secret.Text {
		if declared.IsSecret() {
			return declared
		}
		return live
	}
	candidate := desired.Connection{
		Type:   selectValue(declared.Type, secret.Plain(live.Type)),
		Host:   selectValue(declared.Host, live.Host),
		Port:   selectValue(declared.Port, secret.Plain(formatPort(live.Port))),
		Schema: selectValue(declared.Schema, live.Schema),
		Login:  selectValue(declared.Login, live.Login),
	}
	var extras []*desired.Document
	// A match without the live `extra` verifies nothing about that field, and is usable only if no part of the
	// field is printed.
	if declared.StoredExtra == nil || live.Extra == nil || live.Extra.IsZero() || declared.StoredExtra.FullySecret {
		extras = append(extras, nil, declared.StoredExtra)
	}
	if live.Extra != nil && !live.Extra.IsZero() {
		extras = append(extras, new(airflowkind.RestoreSecrets(*live.Extra, declared.StoredExtra)))
	}
	var specs [][]secret.Text
	for _, candidate.Password = range []*secret.Text{declared.Password, new(secret.New("")), nil} {
		for _, candidate.StoredExtra = range extras {
			specs = append(specs, candidate.Spec(), candidate.LegacySpec())
		}
	}
	return specs
}
