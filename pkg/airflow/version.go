package airflow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/damper-ctl/damper/pkg/transport"
)

// server is the result of version detection: the version and its API.
type server struct {
	version Version
	dialect dialect
	rest    restClient // for requests that are identical in both versions
}

// GetVersion returns the server's version. The first successful result is cached.
func (c *Client) GetVersion(ctx context.Context) (Version, error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return Version{}, err
	}
	return server.version, nil
}

func (c *Client) getServer(ctx context.Context) (*server, error) {
	if detectedServer := c.detectedServer.Load(); detectedServer != nil {
		return detectedServer, nil
	}
	err := c.detectionLock.runLocked(ctx, time.Now(), func() error {
		if c.detectedServer.Load() != nil {
			return nil
		}
		version, err := c.detectVersion(ctx)
		if err != nil {
			return fmt.Errorf("connect to Airflow at %s: %w", c.url, err)
		}
		major := version.APIVersion + 1
		c.session.endpoint = c.newEndpoint(major)
		rest := restClient{httpClient: c.authenticatedHTTP, baseURL: c.formatAPIRoot(major), redact: c.redactCredentials}
		c.detectedServer.Store(&server{version: version, dialect: newDialect(rest, version), rest: rest})
		return nil
	})
	return c.detectedServer.Load(), err
}

func (c *Client) newEndpoint(major int) Endpoint {
	return Endpoint{HTTP: c.anonymousHTTP, URL: c.url, Major: major}
}

// formatAPIRoot returns the API's URL: /api/v1 for Airflow 2, and /api/v2 for Airflow 3.
func (c *Client) formatAPIRoot(major int) string { return fmt.Sprintf("%s/api/v%d", c.url, major-1) }

// detectVersion requests the version from each API. Airflow serves it without
// authentication, but the gateway of a managed service requires a login.
func (c *Client) detectVersion(ctx context.Context) (Version, error) {
	for name, value := range c.headers {
		if err := checkResolved("header "+name, value); err != nil {
			return Version{}, err
		}
	}
	version, protectedMajors, err := c.requestVersionAnonymously(ctx)
	if !isMissingAPIError(err) {
		return version, err
	}
	var detectionErr error = &Error{kind: ErrNotAirflow, message: "neither /api/v2 nor /api/v1 exists: check the URL and its path prefix"}
	for _, major := range protectedMajors {
		credential, err := c.session.login.Credential(ctx, c.newEndpoint(major))
		if err != nil {
			if errors.Is(detectionErr, ErrNotAirflow) {
				detectionErr = fmt.Errorf("log in: %w", err)
			}
			continue
		}
		version, err := c.requestVersion(ctx, major, credential)
		if err == nil {
			c.session.cached.Store(&cachedCredential{credential: credential})
			return version, nil
		}
		if !isMissingAPIError(err) {
			detectionErr = err
		}
	}
	return Version{}, detectionErr
}

// requestVersionAnonymously queries both APIs concurrently and returns the first version received.
// If there is none, it returns the major versions whose API requires a login.
func (c *Client) requestVersionAnonymously(ctx context.Context) (Version, []int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type versionResult struct {
		major   int
		version Version
		err     error
	}
	majors := []int{3, 2}
	results := make(chan versionResult, len(majors))
	for _, major := range majors {
		go func() {
			version, err := c.requestVersion(ctx, major, Credential{})
			results <- versionResult{major, version, err}
		}()
	}
	errsByMajor := map[int]error{}
	for range majors {
		result := <-results
		if result.err == nil {
			return result.version, nil, nil
		}
		errsByMajor[result.major] = result.err
	}
	var protectedMajors []int
	for _, major := range majors {
		err := errsByMajor[major]
		switch {
		case errors.Is(err, ErrUnauthorized), errors.Is(err, ErrForbidden):
			protectedMajors = append(protectedMajors, major)
		case !isMissingAPIError(err):
			return Version{}, nil, err
		}
	}
	return Version{}, protectedMajors, ErrNotAirflow
}

func isMissingAPIError(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrNotAirflow)
}

func (c *Client) requestVersion(ctx context.Context, major int, credential Credential) (Version, error) {
	httpClient := *c.anonymousHTTP
	httpClient.Transport = transport.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := c.anonymousHTTP.Transport.RoundTrip(credential.signRequest(req))
		if err == nil && isAuthenticationFailure(resp) {
			return nil, newRejectedCredentialError(resp.StatusCode, c.session.login, major)
		}
		return resp, err
	})
	var body struct {
		Version string `json:"version"`
	}
	rest := restClient{httpClient: &httpClient, baseURL: c.formatAPIRoot(major)}
	if err := rest.sendGet(ctx, "/version", nil).omitDetail().decodeJSON(&body); err != nil {
		return Version{}, err
	}
	version, err := ParseVersion(body.Version)
	if err != nil || version.APIVersion != major-1 {
		return Version{}, ErrNotAirflow
	}
	return version, nil
}
