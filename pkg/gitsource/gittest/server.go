package gittest

import (
	"encoding/pem"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// Token is the password that a Server requires.
const Token = "git-token-5f1c9a"

// Server serves one repository with git http-backend on loopback.
type Server struct {
	*httptest.Server
	// RepositoryURL is the URL to clone.
	RepositoryURL string
	// CertificateFile holds the server's certificate, for SSL_CERT_FILE. It is empty without TLS.
	CertificateFile string
	// IsDown makes every response a 503.
	IsDown atomic.Bool
	// PackCount is the number of requests for a pack.
	PackCount atomic.Int64
}

// ServeHTTP starts a Server without TLS.
func (r *Repository) ServeHTTP() *Server { return r.startServer(httptest.NewServer) }

// ServeHTTPS starts a Server with a self-signed certificate.
func (r *Repository) ServeHTTPS() *Server {
	server := r.startServer(httptest.NewTLSServer)
	server.CertificateFile = filepath.Join(r.t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.requireNoError(os.WriteFile(server.CertificateFile, certificate, 0o644))
	return server
}

func (r *Repository) startServer(start func(http.Handler) *httptest.Server) *Server {
	program, err := exec.LookPath("git")
	r.requireNoError(err)
	backend := &cgi.Handler{
		Path: program,
		Args: []string{"http-backend"},
		Root: "/config.git",
		Env:  []string{"GIT_PROJECT_ROOT=" + r.Directory, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"},
	}
	server := &Server{}
	server.Server = start(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		switch {
		case server.IsDown.Load():
			http.Error(w, "maintenance", http.StatusServiceUnavailable)
		case password != Token:
			http.Error(w, "invalid token "+password, http.StatusUnauthorized)
		default:
			if request.Method == http.MethodPost {
				server.PackCount.Add(1)
			}
			backend.ServeHTTP(w, request)
		}
	}))
	r.t.Cleanup(server.Close)
	server.RepositoryURL = server.URL + backend.Root
	return server
}
