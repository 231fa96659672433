package target

import (
	"fmt"
	"strings"
)

// AddFlagValue adds the value of an address flag: URL for every environment, or NAME=URL for one.
// In both cases the configuration no longer selects the address of any environment.
func (o *AddressOverride) AddFlagValue(value string) {
	o.IsSet = true
	name, url, hasName := strings.Cut(value, "=")
	if !hasName || strings.Contains(name, "://") || strings.HasPrefix(name, "-") {
		o.URL = value
		return
	}
	if o.URLByEnvironment == nil {
		o.URLByEnvironment = map[string]string{}
	}
	o.URLByEnvironment[name] = url
}

// selectEnvironment returns the override with the URL of the environment name.
func (o AddressOverride) selectEnvironment(name string) AddressOverride {
	if url, found := o.URLByEnvironment[name]; found {
		o.URL = url
	}
	return o
}

// appliesToAll reports whether the environment name gets the flag's value for every environment.
func (o AddressOverride) appliesToAll(name string) bool {
	_, hasOwnURL := o.URLByEnvironment[name]
	return o.IsSet && !hasOwnURL
}

// describeAbsence completes a sentence about a flag that leaves the environment name without an address.
func (o AddressOverride) describeAbsence(name string) string {
	if len(o.URLByEnvironment) == 0 {
		return "is empty"
	}
	return fmt.Sprintf("has no URL for the environment %q", name)
}
