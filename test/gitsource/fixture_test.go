//go:build live

// Package gitsource_test tests the binary with real git servers: git http-backend behind TLS, and sshd.
package gitsource_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

type files = map[string]string

// serveHTTPS starts a server of repository, and gives damper its certificate and token.
func serveHTTPS(damper *harness.Damper, repository *gittest.Repository) *gittest.Server {
	server := repository.ServeHTTPS()
	damper.Setenv("SSL_CERT_FILE", server.CertificateFile)
	damper.Setenv("DAMPER_GIT_TOKEN", gittest.Token)
	return server
}

// getBody returns "" if the request fails.
func getBody(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func waitForBody(t *testing.T, url, expected string) {
	t.Helper()
	harness.WaitUntil(t, url+" to contain "+expected, func() bool { return strings.Contains(getBody(url), expected) })
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("text does not contain %q:\n%s", substring, text)
		}
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
