package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// defaultHTTPUser is the user name that GitHub requires for an app's token. It ignores the name for other tokens.
const defaultHTTPUser = "x-access-token"

func getHTTPUser(repositoryURL *url.URL) string {
	return cmp.Or(repositoryURL.User.Username(), defaultHTTPUser)
}

// connectHTTP relies on go-git's redirect policy: the token is sent only to the
// scheme, host and port of repositoryURL, and https is never redirected to http.
func connectHTTP(repositoryURL url.URL, token string) (connection, error) {
	var auth transport.AuthMethod
	if token != "" {
		auth = &githttp.BasicAuth{Username: getHTTPUser(&repositoryURL), Password: token}
	}
	repositoryURL.User = nil
	endpoint, err := transport.NewEndpoint(repositoryURL.String())
	if err != nil {
		return nil, err
	}
	client := githttp.NewClient(&http.Client{Transport: limitedTransport{}})
	session, err := client.NewUploadPackSession(endpoint, auth)
	return &serverConnection{session: httpSession{UploadPackSession: session, hasToken: token != ""}}, err
}

// limitedTransport limits the size of a response, because go-git buffers the refs and the body of an error.
type limitedTransport struct{}

func (limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}

// httpSession replaces the errors of go-git that quote a response body, which is often an HTML page.
type httpSession struct {
	transport.UploadPackSession
	hasToken bool
}

func (s httpSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	advertisement, err := s.UploadPackSession.AdvertisedReferencesContext(ctx)
	return advertisement, s.describeError(err)
}

func (s httpSession) UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	response, err := s.UploadPackSession.UploadPack(ctx, request)
	return response, s.describeError(err)
}

func (s httpSession) describeError(err error) error {
	hint := "set " + tokenVariable
	if s.hasToken {
		hint = "check that " + tokenVariable + " may read it, and that the URL does not redirect to another host"
	}
	if unexpectedErr, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpectedErr.Err
	}
	if statusErr, ok := errors.AsType[*githttp.Err](err); ok {
		return fmt.Errorf("HTTP %d %s", statusErr.StatusCode(), http.StatusText(statusErr.StatusCode()))
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err // the URL of a redirect can contain a credential
	}
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired):
		return errors.New("HTTP 401: the repository needs a valid token; " + hint)
	case errors.Is(err, transport.ErrAuthorizationFailed):
		return errors.New("HTTP 403: access to the repository is denied; " + hint)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return errors.New("HTTP 404: the repository does not exist; if it is private, " + hint)
	}
	return err
}
