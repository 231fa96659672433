package airflow

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/go-cleanhttp"

	"github.com/damper-ctl/damper/pkg/secret"
)

// TLS holds certificates as PEM text. The zero value trusts the system's root CAs.
type TLS struct {
	CA   string // added to the system's root CAs, which cloud login services still require
	Cert string // a client certificate
	Key  secret.Text
}

func (t TLS) newTransport() (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("read the system's certificates: %w", err)
		}
		if !roots.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, errors.New("read CA: no PEM certificate found")
		}
		config.RootCAs = roots
	}
	if t.Cert != "" || !t.Key.IsZero() {
		certificate, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key.Reveal()))
		if err != nil {
			return nil, fmt.Errorf("read client certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	network := cleanhttp.DefaultPooledTransport()
	network.TLSClientConfig = config
	return network, nil
}
