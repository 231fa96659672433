package airflow

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

// loginRetryDelay is the minimum time after a failed or ineffective login before the next one.
// Without it, 1,000 writes would cause 1,000 logins and lock the account.
const loginRetryDelay = 2 * time.Second

// deniedRenewalDelay is the time for which status 403 causes no login after a new credential also received status 403.
// Without it, each poll of an endpoint that the account may not read would cause a login.
const deniedRenewalDelay = time.Minute

// session is the http.RoundTripper that adds the credential to each request. It renews
// a rejected credential once, regardless of how many concurrent requests were rejected.
type session struct {
	login    Login
	endpoint Endpoint // set by version detection, before the first request
	next     http.RoundTripper

	loginLock singleFlightLock
	cached    atomic.Pointer[cachedCredential]
	// renewalDeniedAt is when a credential that was renewed because of status 403 also received status 403.
	renewalDeniedAt atomic.Pointer[time.Time]
}

type cachedCredential struct {
	credential   Credential
	renewedAt    time.Time   // when this credential replaced a rejected credential; otherwise zero
	isAccepted   atomic.Bool // the server has accepted the credential at least once
	isWebSession bool        // the login's own credential is the fallback
}

// needsRenewal reports whether resp rejects the credential, so that another credential might succeed.
func (c *cachedCredential) needsRenewal(resp *http.Response) bool {
	return isAuthenticationFailure(resp) || c.isWebSession && !c.isAccepted.Load() && resp.StatusCode == http.StatusForbidden
}

// loginError wraps an authentication failure, which the transport does not retry.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	var rejectedCredential *cachedCredential
	var rejection *http.Response
	for range 2 { // the cached credential, then a renewed one
		cacheEntry, err := s.getCredential(req.Context(), rejectedCredential)
		if err != nil {
			return nil, loginError{fmt.Errorf("log in to Airflow: %w", err)}
		}
		if rejectedCredential != nil && cacheEntry.credential.Value.Reveal() == rejectedCredential.credential.Value.Reveal() {
			break
		}
		resp, err := s.next.RoundTrip(cacheEntry.credential.signRequest(req))
		if err != nil {
			return nil, err
		}
		if !cacheEntry.needsRenewal(resp) && !s.mayHaveExpired(cacheEntry, resp) {
			if !cacheEntry.isWebSession || resp.StatusCode < http.StatusMultipleChoices {
				cacheEntry.isAccepted.Store(true)
			}
			return resp, nil
		}
		rejectedCredential = cacheEntry
		rejection = resp
	}
	if !rejectedCredential.needsRenewal(rejection) {
		s.renewalDeniedAt.Store(new(time.Now()))
		return rejection, nil // the account lacks the permission
	}
	return nil, newRejectedCredentialError(rejection.StatusCode, s.login, s.endpoint.Major)
}

// mayHaveExpired reports whether resp is a 403 that a new login may resolve.
func (s *session) mayHaveExpired(cacheEntry *cachedCredential, resp *http.Response) bool {
	deniedAt := s.renewalDeniedAt.Load()
	return cacheEntry.credential.ExpiresAsForbidden && resp.StatusCode == http.StatusForbidden && (deniedAt == nil || time.Since(*deniedAt) > deniedRenewalDelay)
}

// getCredential returns the cached credential. It logs in first if that is absent, expired, or equal to
// rejectedCredential.
func (s *session) getCredential(ctx context.Context, rejectedCredential *cachedCredential) (*cachedCredential, error) {
	var cacheEntry *cachedCredential
	err := s.loginLock.runLocked(ctx, time.Now().Add(-loginRetryDelay), func() error {
		cacheEntry = s.cached.Load()
		if cacheEntry != nil && !cacheEntry.credential.isExpired() {
			wasRenewalIneffective := !cacheEntry.isAccepted.Load() && time.Since(cacheEntry.renewedAt) < loginRetryDelay
			if cacheEntry != rejectedCredential || wasRenewalIneffective {
				return nil
			}
		}
		credential, err := s.login.Credential(ctx, s.endpoint)
		if err != nil {
			return err
		}
		cacheEntry = &cachedCredential{credential: credential}
		if rejectedCredential != nil {
			cacheEntry.renewedAt = time.Now()
		}
		s.cached.Store(cacheEntry)
		return nil
	})
	return cacheEntry, err
}

// currentSecret returns the value of the cached credential, for redaction.
func (s *session) currentSecret() secret.Text {
	if cacheEntry := s.cached.Load(); cacheEntry != nil {
		return cacheEntry.credential.Value
	}
	return secret.Text{}
}

func (c Credential) isExpired() bool { return !c.ExpiresAt.IsZero() && !time.Now().Before(c.ExpiresAt) }

// signRequest returns a copy of req with the credential's header.
func (c Credential) signRequest(req *http.Request) *http.Request {
	req = transport.CloneRequest(req)
	if c.Header != "" {
		req.Header.Set(c.Header, c.Value.Reveal())
	}
	return req
}

// isAuthenticationFailure reports whether resp rejects the credential, as opposed to denying a permission.
func isAuthenticationFailure(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden:
		return bytes.Contains(transport.PeekBody(resp), []byte("Invalid JWT"))
	case http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect:
		// A redirect within the API normalises the URL; any other redirect leads to a login page.
		location, err := resp.Location()
		return err == nil && !strings.Contains(location.Path, "/api/v")
	}
	return false
}

func newRejectedCredentialError(status int, login Login, major int) error {
	return loginError{&Error{Status: status, kind: ErrUnauthorized, message: "Airflow rejected the credentials: " + getAuthErrorHint(login, major)}}
}
