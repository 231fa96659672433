package target

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/login"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

func (t *Target) airflowSettings() *desired.Airflow {
	return cmp.Or(t.state.Airflow, &desired.Airflow{})
}

// resolveAirflowAddress applies the precedence: override, configuration, environment.
func (t *Target) resolveAirflowAddress() secret.Text {
	if t.options.AirflowURL.IsSet {
		return secret.Plain(t.options.AirflowURL.URL)
	}
	return selectFirstSet(t.airflowSettings().URL, secret.Plain(t.options.getenv("AIRFLOW_URL")))
}

func (t *Target) hasAirflowAddress() bool { return !t.resolveAirflowAddress().IsZero() }

func (t *Target) newAirflowClient(options clientOptions) (*airflow.Client, error) {
	address := t.resolveAirflowAddress()
	switch {
	case address.IsZero() && t.options.AirflowURL.IsSet:
		return nil, errors.New("no address for Airflow: --airflow-url " + t.options.AirflowURL.describeAbsence(t.state.Env))
	case address.IsZero():
		return nil, errors.New("no address for Airflow: set --airflow-url, `airflow.url` or AIRFLOW_URL")
	}
	if err := requireResolved("airflow.url", address); err != nil {
		return nil, err
	}
	settings := t.airflowSettings()
	tlsConfig, tlsErr := loadAirflowTLS(settings.TLS)
	if err := errors.Join(requireResolved("airflow.username", settings.Username), tlsErr); err != nil {
		return nil, err
	}
	token := settings.Token
	// The configuration takes precedence over the environment, even if they use different authentication methods.
	if settings.Username.IsZero() && settings.Password.IsZero() {
		token = selectFirstSet(token, secret.New(t.options.getenv("AIRFLOW_TOKEN")))
	}
	return airflow.New(airflow.Config{
		URL:                 address.Reveal(),
		Login:               newAirflowLogin(settings),
		Token:               token,
		Username:            selectFirstSet(settings.Username, secret.Plain(t.options.getenv("AIRFLOW_USERNAME"))).Reveal(),
		Password:            selectFirstSet(settings.Password, secret.New(t.options.getenv("AIRFLOW_PASSWORD"))),
		Headers:             settings.Headers,
		TLS:                 tlsConfig,
		ExpectedObjectCount: options.airflowObjectCount,
		Timeout:             settings.Timeout,
		ReadOnly:            t.options.ReadOnly,
		DutyCycle:           options.airflowDutyCycle,
		FailFast:            options.failFast,
		Logger:              t.options.Logger,
		Network:             t.options.Network,
	})
}

// newAirflowLogin returns nil for a password or a static token, which the client handles itself.
func newAirflowLogin(settings *desired.Airflow) airflow.Login {
	switch {
	case settings.MWAA != nil:
		return login.MWAA{Environment: settings.MWAA.Environment, Region: settings.MWAA.Region}
	case settings.Composer:
		return login.Composer{}
	case !settings.ClientID.IsZero():
		return login.Keycloak{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret}
	case settings.TokenFile != "":
		return login.TokenFile(settings.TokenFile)
	}
	return nil
}

func loadAirflowTLS(paths desired.TLS) (airflow.TLS, error) {
	ca, caErr := readPEM("airflow.ca_file", paths.CAFile)
	cert, certErr := readPEM("airflow.cert_file", paths.CertFile)
	key, keyErr := readPEM("airflow.key_file", paths.KeyFile)
	return airflow.TLS{CA: ca, Cert: cert, Key: secret.New(key)}, errors.Join(caErr, certErr, keyErr)
}

func readPEM(key string, path desired.Path) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(string(path))
	if err != nil {
		return "", fmt.Errorf("read `%s`: %w", key, err)
	}
	return textutil.DecodeBOM(data), nil
}
