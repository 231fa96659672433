package target

import (
	"fmt"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
)

// clientSet holds the clients of one operation. Each is created on first use, so
// the settings of an unused server cause no error. Creating a client sends no request.
type clientSet struct {
	getAirflow func() (*airflow.Client, error)
	getNomad   func() (*nomad.Client, error)
}

// clientOptions holds the client settings that depend on the operation.
type clientOptions struct {
	// failFast enables the circuit breakers, so that an unresponsive server does not delay requests to the other server.
	failFast bool
	// airflowObjectCount is the number of Airflow objects that a pass reads, or 0 if the operation runs no pass.
	airflowObjectCount int
	// airflowDutyCycle is airflow.Config.DutyCycle.
	airflowDutyCycle float64
}

func (t *Target) newClientSet(options clientOptions) clientSet {
	return clientSet{
		getAirflow: sync.OnceValues(func() (*airflow.Client, error) { return t.newAirflowClient(options) }),
		getNomad:   sync.OnceValues(func() (*nomad.Client, error) { return t.newNomadClient(options) }),
	}
}

// selectFirstSet returns the first value that is not zero. A value with an unresolved reference is not zero.
func selectFirstSet(values ...secret.Text) secret.Text {
	for _, value := range values {
		if !value.IsZero() {
			return value
		}
	}
	return secret.Text{}
}

// requireResolved returns an error if the value of a configuration key has an unresolved reference.
func requireResolved(key string, value secret.Text) error {
	if value.IsUnresolved() {
		return fmt.Errorf("`%s` needs %s, which is unset or empty", key, strings.Join(value.UnresolvedReferences(), ", "))
	}
	return nil
}
