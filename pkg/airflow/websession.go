package airflow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	// webSessionThreshold is the request count from which a web session saves more time than its login takes.
	webSessionThreshold = 8
	// webSessionTTL is also the interval between login attempts: Airflow rate-limits form logins, and stores each session.
	webSessionTTL = time.Hour
)

var csrfFieldPattern = regexp.MustCompile(`name="csrf_token"[^>]* value="([^"]+)"`)

// webSession authenticates to Airflow 2 with the session cookie of its login form. This is several
// times faster than basic authentication, where password hashing dominates each request.
// If there is no login form, or the cookie has expired, requests use basic authentication.
type webSession struct {
	session *session
	logger  *zap.Logger

	requestCount atomic.Int64
	enabled      atomic.Bool // set when enough requests are expected to justify the login

	loginLock     singleFlightLock
	lastAttemptAt time.Time
}

// expectRequests enables the web session in advance if requestCount reaches webSessionThreshold.
func (w *webSession) expectRequests(requestCount int) {
	if requestCount >= webSessionThreshold {
		w.enabled.Store(true)
	}
}

// openIfDue runs before each request. It submits the login form when a login is due; concurrent requests wait for the
// result.
func (w *webSession) openIfDue(ctx context.Context) error {
	login, hasPassword := w.session.login.(passwordLogin)
	if !hasPassword || w.session.endpoint.Major != 2 {
		return nil
	}
	requestCount := w.requestCount.Add(1)
	if requestCount <= webSessionThreshold && !w.enabled.Load() {
		return nil
	}
	return w.loginLock.runLocked(ctx, time.Now(), func() error {
		if time.Since(w.lastAttemptAt) < webSessionTTL {
			return nil
		}
		// No retries: waiting for the form's rate limit would take longer than the session saves.
		formClient := *w.session.endpoint.HTTP
		formClient.Transport = w.session.next
		credential, err := login.submitForm(ctx, &formClient, w.session.endpoint.URL+"/login/")
		if err == nil {
			w.session.cached.Store(&cachedCredential{credential: credential, isWebSession: true})
		} else {
			w.logger.Debug("form login failed; using basic authentication", zap.Error(err))
			err = w.verifyPassword(ctx)
		}
		if err == nil || errors.Is(err, ErrUnauthorized) { // after any other error the server is unavailable, so the next request retries
			w.lastAttemptAt = time.Now()
		}
		return err
	})
}

// verifyPassword checks the password once for all waiting requests. One failure for each request could lock the account.
func (w *webSession) verifyPassword(ctx context.Context) error {
	if cacheEntry := w.session.cached.Load(); cacheEntry != nil && cacheEntry.isAccepted.Load() {
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.session.endpoint.URL+"/api/v1/pools?limit=1", nil)
	if err != nil {
		return err
	}
	_, err = w.session.RoundTrip(req) // the transport has buffered and closed the body
	return err
}

func (l passwordLogin) submitForm(ctx context.Context, formClient *http.Client, formURL string) (Credential, error) {
	if err := checkResolved("password", l.password); err != nil {
		return Credential{}, err
	}
	formClient.Jar, _ = cookiejar.New(nil) // cannot fail with nil options
	formPage := restClient{httpClient: formClient}.sendGet(ctx, formURL, nil)
	if formPage.err != nil {
		return Credential{}, formPage.checkError()
	}
	csrfMatch := csrfFieldPattern.FindSubmatch(transport.PeekBody(formPage.resp))
	if csrfMatch == nil {
		return Credential{}, fmt.Errorf("no login form at %s (HTTP %d)", formURL, formPage.resp.StatusCode)
	}
	form := url.Values{"csrf_token": {string(csrfMatch[1])}, "username": {l.username}, "password": {l.password.Reveal()}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, formURL, strings.NewReader(form.Encode()))
	if err != nil {
		return Credential{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Referer", formURL) // the CSRF check requires this header over HTTPS
	resp, err := formClient.Do(req)    // the transport has buffered and closed the body
	if err != nil {
		return Credential{}, err
	}
	if resp.StatusCode != http.StatusFound || strings.Contains(resp.Header.Get("Location"), "/login") {
		return Credential{}, fmt.Errorf("login form at %s rejected the credentials (HTTP %d)", formURL, resp.StatusCode)
	}
	var cookies []string
	for _, cookie := range formClient.Jar.Cookies(req.URL) {
		cookies = append(cookies, cookie.String())
	}
	return Credential{Header: "Cookie", Value: secret.New(strings.Join(cookies, "; ")), ExpiresAt: time.Now().Add(webSessionTTL)}, nil
}
