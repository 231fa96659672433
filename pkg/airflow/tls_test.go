package airflow_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func encodePEM(blockType string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
}

func newSelfSignedCertificate(t *testing.T) (cert, key string) {
	publicKey, privateKey, err := ed25519.GenerateKey(rand.Reader)
	requireNoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(privateKey)
	requireNoError(t, certErr, keyErr)
	return encodePEM("CERTIFICATE", certDER), encodePEM("PRIVATE KEY", keyDER)
}

func TestMutualTLSSucceedsOnlyWithValidSettings(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		cert, key := newSelfSignedCertificate(t)
		clientCAs := x509.NewCertPool()
		clientCAs.AppendCertsFromPEM([]byte(cert))
		tlsServer := httptest.NewUnstartedServer(server)
		tlsServer.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clientCAs}
		tlsServer.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		tlsServer.StartTLS()
		t.Cleanup(tlsServer.Close)
		ca := encodePEM("CERTIFICATE", tlsServer.Certificate().Raw)

		listPools := func(url string, settings airflow.TLS) error {
			config := server.Config()
			config.URL, config.TLS = url, settings
			_, err := newClient(t, config).ListPools(t.Context())
			return err
		}
		requireNoError(t, listPools(tlsServer.URL, airflow.TLS{CA: ca, Cert: cert, Key: newSecret(key)}))

		assertError(t, listPools(tlsServer.URL, airflow.TLS{Cert: cert, Key: newSecret(key)}), airflow.ErrUnreachable, "the CA")
		assertError(t, listPools(tlsServer.URL, airflow.TLS{CA: ca}), airflow.ErrUnreachable, "")
		assertError(t, listPools(strings.Replace(server.URL, "http", "https", 1), airflow.TLS{}), airflow.ErrUnreachable, "scheme")
	})
}

func TestNewRejectsInvalidCertificates(t *testing.T) {
	cert, _ := newSelfSignedCertificate(t)
	_, otherKey := newSelfSignedCertificate(t)
	for expectedMessage, settings := range map[string]airflow.TLS{
		"no PEM certificate": {CA: "invalid"},
		"key input":          {Cert: cert, Key: newSecret(secretValue)},
		"does not match":     {Cert: cert, Key: newSecret(otherKey)},
	} {
		_, err := airflow.New(airflow.Config{URL: "https://airflow.example.com", TLS: settings})
		assertError(t, err, nil, expectedMessage)
	}
}
