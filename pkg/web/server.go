package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// contentSecurityPolicy allows only same-origin resources, and forbids embedding the page in a frame.
const contentSecurityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Listen serves HTTP on address until the returned server is closed.
func (m *Monitor) Listen(address string, log *zap.Logger) (*http.Server, error) {
	return startServer(address, m.newHandler(), log)
}

func startServer(address string, handler http.Handler, log *zap.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", address) //nolint:noctx // binding does not block
	if err != nil {
		return nil, err
	}
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		handler = requireLocalHostHeader(parseHostname(address), handler)
	}
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: handler, ErrorLog: zap.NewStdLog(log),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("HTTP server stopped; the status page, health checks and metrics are unavailable", zap.Error(err))
		}
	}()
	log.Info("listening", zap.String("url", "http://"+server.Addr))
	return server, nil
}

func (m *Monitor) newHandler() http.Handler {
	return addProcessRoutes(m.newMux(), m.Registry)
}

// newMux returns the routes of one environment.
func (m *Monitor) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", m.serveReadiness)
	mux.HandleFunc("GET /api/status", m.serveStatus)
	mux.HandleFunc("GET /{$}", m.newPageHandler())
	return mux
}

// addProcessRoutes adds the routes that a process has once, and returns mux with the security headers.
func addProcessRoutes(mux *http.ServeMux, metrics prometheus.Gatherer) http.Handler {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{newProcessRegistry(), metrics}, promhttp.HandlerOpts{}))
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (m *Monitor) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if snapshot := m.getSnapshot(); snapshot.isReady() {
		fmt.Fprintln(w, "ready:", snapshot.role)
	} else {
		http.Error(w, "the first pass has not completed", http.StatusServiceUnavailable)
	}
}

// requireLocalHostHeader prevents DNS rebinding, in which a web site resolves its own hostname to a
// loopback address and then reads the responses. Such a request has that hostname in its Host header.
func requireLocalHostHeader(listenHostname string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hostname := parseHostname(r.Host)
		_, parseErr := netip.ParseAddr(hostname)
		isIPAddress := parseErr == nil
		if !isIPAddress && hostname != "localhost" && hostname != listenHostname && hostname != "" {
			http.Error(w, "damper listens on loopback, so the Host header must be localhost or an IP address", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func parseHostname(address string) string {
	return strings.ToLower((&url.URL{Host: address}).Hostname())
}

func writeJSON[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has disconnected
}

func writeHTML[T any](w http.ResponseWriter, page *template.Template, data T) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_ = page.Execute(w, data) // fails only if the client has disconnected
}
