package variables

import (
	"fmt"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

// findCredential searches value, which is the declared value or the live value of the rename source.
func findCredential(declared *desired.Variable, value desired.Document) (airflowkind.Credential, bool) {
	if declared.HasSecretFlag {
		return airflowkind.Credential{IsKnown: true}, true
	}
	credentials := airflowkind.FindCredentials(declared.Name, value)
	if declared.RenamedFrom != "" {
		credentials = append(credentials, airflowkind.FindCredentials(declared.RenamedFrom, value)...)
	}
	return airflowkind.SelectCredential(credentials)
}

// findExposure returns nil if value may be written. The audit log masks a variable only by its own key, not by the keys in its JSON.
func findExposure(declared *desired.Variable, value desired.Document, version airflow.Version) *airflowkind.Exposure {
	if declared.AllowPlaintext || version.AuditMasksVariable(declared.Name) {
		return nil
	}
	credential, found := findCredential(declared, value)
	if !found {
		return nil
	}
	exposure := &airflowkind.Exposure{
		Version: version, FieldName: valueField, Location: valueField, IsKnown: credential.IsKnown,
		Remedy: fmt.Sprintf("use a key that it masks, such as %q", declared.Name+airflowkind.MaskedSuffix),
	}
	if !value.FullySecret {
		exposure.Location = credential.FormatPath(valueField)
	}
	return exposure
}

// flagCredential keeps a credential that is not flagged as secret out of bulk requests, which most releases log unmasked.
func flagCredential(declared *desired.Variable, value desired.Document) secret.Text {
	if _, found := findCredential(declared, value); found {
		return value.Text.AsSecret()
	}
	return value.Text
}
