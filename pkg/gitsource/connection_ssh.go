package gitsource

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"

	"github.com/damper-ctl/damper/pkg/supervisor"
)

// sshSession runs git-upload-pack on a server. It replaces go-git's SSH transport, whose handshake
// cannot be canceled. Canceling the context of connectSSH ends every method.
type sshSession struct {
	client         *ssh.Client
	stdin          io.Writer
	stdout, stderr io.Reader
	hasSentRequest bool
}

func connectSSH(ctx context.Context, repositoryURL *url.URL, getenv func(string) string) (connection, error) {
	login := supervisor.SSH{
		Address:    net.JoinHostPort(repositoryURL.Hostname(), cmp.Or(repositoryURL.Port(), "22")),
		User:       repositoryURL.User.Username(),
		KeyFile:    getenv(keyFileVariable),
		KnownHosts: getenv(knownHostsVariable),
	}
	client, err := login.Dial(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	session, err := client.NewSession()
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	// The pipes fail only after Start.
	stdin, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	// git-shell requires the quotes even for a path without special characters.
	quotedPath := "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(repositoryURL.Path) + "'"
	if err := session.Start("git-upload-pack " + quotedPath); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return &serverConnection{session: &sshSession{client: client, stdin: stdin, stdout: io.LimitReader(stdout, maxResponseBytes), stderr: stderr}}, nil
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	advertisement := packp.NewAdvRefs()
	err := advertisement.Decode(s.stdout)
	switch {
	case errors.Is(err, packp.ErrEmptyInput):
		message, _ := io.ReadAll(io.LimitReader(s.stderr, maxErrorLength)) // a partial message is still useful
		return nil, errors.New("git-upload-pack failed: " + cmp.Or(strings.TrimSpace(string(message)), "no output"))
	case errors.Is(err, packp.ErrEmptyAdvRefs):
		return nil, transport.ErrEmptyRemoteRepository
	}
	return advertisement, err
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	s.hasSentRequest = true
	err := errors.Join(request.UploadRequest.Encode(s.stdin), request.UploadHaves.Encode(s.stdin, false), pktline.NewEncoder(s.stdin).EncodeString("done\n"))
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.stdout))
}

func (s *sshSession) Close() error {
	if !s.hasSentRequest {
		_, _ = s.stdin.Write(pktline.FlushPkt) // without a flush packet, the server logs an error for each poll
	}
	return s.client.Close()
}
