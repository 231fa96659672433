package airflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/secret"
)

func newUnsupportedError(format string, args ...any) error {
	return &Error{kind: ErrUnsupported, message: fmt.Sprintf(format, args...)}
}

// CheckPool returns ErrUnsupported if this release cannot store pool.
func (v Version) CheckPool(pool Pool) error {
	switch {
	case pool.Slots < -1 || pool.Slots > math.MaxInt32:
		return newUnsupportedError("slots must be between -1 and %d, not %d", math.MaxInt32, pool.Slots)
	case pool.Slots == UnlimitedSlots && !v.AcceptsUnlimitedSlots:
		return newUnsupportedError("slots: -1 requires Airflow 3.1.8, and breaks the pool list for all users of %s; set a large number", v)
	case pool.Slots == 0 && !v.AcceptsZeroSlots:
		return newUnsupportedError("%s rejects slots: 0; upgrade to 3.1.8, or set at least 1", v)
	case pool.IncludeDeferred && !v.HasIncludeDeferred:
		return newUnsupportedError("include_deferred requires Airflow 2.7; the server is %s", v)
	}
	return cmp.Or(v.CheckPoolName(pool.Name), checkText("description", secret.Plain(pool.Description), 0))
}

// CheckPoolName returns ErrUnsupported if the API cannot address the pool.
func (v Version) CheckPoolName(name string) error {
	if !v.AddressesPoolWithSlash && strings.Contains(name, "/") {
		return newUnsupportedError("%s cannot update or delete a pool with / in its name", v)
	}
	return checkName(name, 256)
}

// CheckVariable returns ErrUnsupported if this release cannot store variable.
func (v Version) CheckVariable(variable Variable) error {
	err := cmp.Or(v.CheckVariableKey(variable.Key), checkUnmasked("value", variable.Value), checkUTF8("value", variable.Value),
		checkText("description", secret.Plain(variable.Description), 0))
	if err == nil && v.ParsesVariables {
		return checkPythonJSON("value", variable.Value)
	}
	return err
}

// CheckVariableKey returns ErrUnsupported if the API cannot address the variable.
func (v Version) CheckVariableKey(key string) error {
	switch {
	case !v.AddressesVariableWithSlash && strings.Contains(key, "/"):
		return newUnsupportedError("%s cannot address a variable with / in its key; upgrade to 3.0.2 or later", v)
	case !v.AddressesVariableWithLeadingSlash && strings.HasPrefix(key, "/"):
		return newUnsupportedError("%s resolves a key that starts with / to the key without the /", v)
	}
	return checkName(key, 250)
}

// CheckConnection returns ErrUnsupported if this release cannot store connection.
func (v Version) CheckConnection(connection Connection) error {
	err := cmp.Or(v.CheckConnectionID(connection.ID), checkText("description", secret.Plain(connection.Description), 0),
		checkText("type", secret.Plain(connection.Type), 500), checkText("host", connection.Host, 500),
		checkText("schema", connection.Schema, 500), checkText("login", connection.Login, 0))
	if connection.Port < 0 || connection.Port > math.MaxUint16 {
		err = cmp.Or(err, newUnsupportedError("port must be between 1 and %d, not %d", math.MaxUint16, connection.Port))
	}
	if connection.Password != nil {
		err = cmp.Or(err, checkUnmasked("password", *connection.Password), checkUTF8("password", *connection.Password))
	}
	if connection.Extra != nil && !connection.Extra.IsUnresolved() {
		var object map[string]json.RawMessage
		if json.Unmarshal([]byte(connection.Extra.Reveal()), &object) != nil || object == nil {
			err = cmp.Or(err, newUnsupportedError("extra must be a JSON object"))
		}
		err = cmp.Or(err, checkUnmasked("extra", *connection.Extra), checkUTF8("extra", *connection.Extra), checkPythonJSON("extra", *connection.Extra))
	}
	return err
}

var connectionIDPattern = regexp.MustCompile(`^[\w.-]+$`)

// CheckConnectionID returns ErrUnsupported if the API cannot address the connection.
func (v Version) CheckConnectionID(id string) error {
	if !connectionIDPattern.MatchString(id) {
		return newUnsupportedError("%s accepts only ASCII letters, digits, _, . and - in a connection ID", v)
	}
	return checkName(id, 200)
}

func checkName(name string, maxLength int) error {
	if name == "" || strings.Contains(name, "\n") {
		return newUnsupportedError("Airflow's API cannot address a name that is empty or contains a line break")
	}
	return checkText("name", secret.Plain(name), maxLength)
}

// checkText validates text that the database stores unencrypted. A maxLength of 0 is unlimited.
func checkText(field string, text secret.Text, maxLength int) error {
	value := text.Reveal()
	switch {
	case strings.Contains(value, "\x00"):
		return newUnsupportedError("%s contains a NUL character, which Airflow's database cannot store", field)
	case maxLength > 0 && utf8.RuneCountInString(value) > maxLength:
		return newUnsupportedError("%s is longer than Airflow's limit of %d characters", field, maxLength)
	}
	return checkUTF8(field, text)
}

// checkUTF8 rejects invalid UTF-8, which JSON encoding would replace without an error.
func checkUTF8(field string, text secret.Text) error {
	if !utf8.ValidString(text.Reveal()) {
		return newUnsupportedError("%s is not UTF-8 text; encode it, for example as base64", field)
	}
	return nil
}

// checkUnmasked prevents a masked value that was read from Airflow from overwriting the stored secret.
func checkUnmasked(field string, text secret.Text) error {
	value := text.Reveal()
	if value == Mask || strings.Contains(value, `"`+Mask+`"`) {
		return newUnsupportedError("%s contains %s, Airflow's placeholder for a masked secret; set the unmasked value", field, Mask)
	}
	return nil
}
