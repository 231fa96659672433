package connections

import (
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
)

// findExtraCredentials finds none in an unresolved extra, whose keys are unknown.
func findExtraCredentials(declared *desired.Connection) []airflowkind.Credential {
	if declared.StoredExtra == nil || !declared.StoredExtra.IsStructured() {
		return nil
	}
	return airflowkind.FindCredentials("", *declared.StoredExtra)
}

// findExposure returns nil if the declared extra may be written.
func findExposure(declared *desired.Connection, version airflow.Version) *airflowkind.Exposure {
	if declared.AllowPlaintext {
		return nil
	}
	isMasked := func(c airflowkind.Credential) bool { return version.AuditMasksExtra(c.Path, !c.IsNumber) }
	credential, found := airflowkind.SelectCredential(slices.DeleteFunc(findExtraCredentials(declared), isMasked))
	if !found {
		return nil
	}
	exposure := &airflowkind.Exposure{Version: version, FieldName: extraField, Location: extraField, IsKnown: credential.IsKnown}
	suggestedKey := "client" + airflowkind.MaskedSuffix
	if !declared.StoredExtra.FullySecret { // otherwise the keys are secret too
		exposure.Location = credential.FormatPath(extraField)
		suggestedKey = credential.Path[0].Key + airflowkind.MaskedSuffix
	}
	exposure.Remedy = fmt.Sprintf("store it as a string under a top-level key that it masks, such as %q", suggestedKey)
	if version.AuditMasksExtra(credential.Path, true) {
		exposure.Remedy = "quote the number, because it masks only strings"
	}
	return exposure
}

// listAddressWarnings warns about a credential inside a field that no release masks. Such a
// write is not refused, because the connection's type may require the credential there.
func listAddressWarnings(declared *desired.Connection) []string {
	var warnings []string
	for _, field := range []struct {
		name string
		text secret.Text
	}{{"host", declared.Host}, {"schema", declared.Schema}, {"login", declared.Login}} {
		if !declared.AllowPlaintext && secret.IsKnownCredential("", field.text.Reveal()) {
			warnings = append(warnings, fmt.Sprintf("Airflow shows and logs the credential in `%s` unmasked; move it to `password`, or set `allow_plaintext: true`", field.name))
		}
	}
	return warnings
}
