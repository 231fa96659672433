package desired

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Origin holds the fields common to all declared objects.
type Origin struct {
	Name string       `yaml:"-"`
	Pos  yamlnode.Pos `yaml:"-"`
	// Drift is the policy for changes made to the object on the server: revert or keep.
	Drift Drift `yaml:"drift"`
	// Protect refuses or allows the delete of the object after it leaves the configuration.
	// By default, a delete is refused if it would lose data that the configuration cannot recreate.
	Protect *bool `yaml:"protect"`
}

// SetKey records the object's name and position.
func (o *Origin) SetKey(_ *yamlnode.Decoder, field yamlnode.Field) {
	o.Name = field.Key
	o.Pos = field.Pos
}

// setAirflowName calls SetKey and validateAirflowName.
func (o *Origin) setAirflowName(decoder *yamlnode.Decoder, field yamlnode.Field, maxLength int) {
	o.SetKey(decoder, field)
	validateAirflowName(decoder, field, maxLength)
}

// validateAirflowName checks that Airflow can store and address an object named field.Key.
func validateAirflowName(decoder *yamlnode.Decoder, field yamlnode.Field, maxLength int) {
	switch {
	case strings.TrimSpace(field.Key) == "":
		decoder.Errorf(field.Pos, "the name is empty")
	case strings.ContainsFunc(field.Key, unicode.IsControl):
		decoder.Errorf(field.Pos, "the name contains a line break or another control character")
	case utf8.RuneCountInString(field.Key) > maxLength:
		decoder.Errorf(field.Pos, "the name is longer than Airflow's limit of %d characters", maxLength)
	}
}

// isValidAirflowID reports whether Airflow accepts name as the ID of a DAG, a task or a connection.
func isValidAirflowID(name string) bool { return textutil.IsWord(name, "_.-") }
