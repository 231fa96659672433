package gitsource

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// The environment variables that hold credentials.
const (
	tokenVariable      = "DAMPER_GIT_TOKEN"
	keyFileVariable    = "DAMPER_GIT_KEY_FILE"
	knownHostsVariable = "DAMPER_GIT_KNOWN_HOSTS"
)

const (
	listTimeout  = 20 * time.Second // the timeout to connect and to list the refs
	fetchTimeout = 5 * time.Minute
	// fetchDepth limits the commits of one fetch. Only their ancestry is kept.
	fetchDepth = 50
	// maxErrorLength limits a message that quotes a server.
	maxErrorLength = 1000
)

// Remote follows one ref of a repository. It keeps the files of the latest commit in memory, and writes nothing to disk.
// Its methods are safe for concurrent use, except that calls of Fetch must not overlap.
type Remote struct {
	address address
	ref     string
	getenv  func(string) string

	fetched    *atomic.Pointer[snapshot] // shared with the views
	checkedOut atomic.Pointer[snapshot]
	// oversizedTarget exceeded the size limit, so Fetch does not download it again.
	oversizedTarget plumbing.Hash
}

// NewRemote does no I/O. An empty ref selects the default branch.
func NewRemote(url, ref string, getenv func(string) string) (*Remote, error) {
	parsedAddress, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	remote := &Remote{address: parsedAddress, ref: ref, getenv: getenv, fetched: new(atomic.Pointer[snapshot])}
	emptySnapshot := &snapshot{root: &treeNode{name: ".", mode: fs.ModeDir}}
	remote.fetched.Store(emptySnapshot)
	remote.checkedOut.Store(emptySnapshot)
	return remote, nil
}

// Fetch downloads the commit of the ref if the ref has changed. Only CheckOut makes the commit visible.
func (r *Remote) Fetch(ctx context.Context) error {
	previousSnapshot := r.fetched.Load()
	// The server assumes that a client has all ancestors of its base, so it may omit a file that a commit restores.
	// The older commits of the first request may also exceed the size limit. The second request has neither problem.
	attempt := fetchAttempt{previous: previousSnapshot}
	next, err := r.runAttempt(ctx, &attempt, fetchRequest{base: previousSnapshot.commit, depth: fetchDepth})
	if attempt.received != nil && (errors.Is(err, plumbing.ErrObjectNotFound) || errors.Is(err, errTooLarge)) {
		next, err = r.runAttempt(ctx, &attempt, fetchRequest{depth: 1})
	}
	if errors.Is(err, errTooLarge) {
		r.oversizedTarget = attempt.target
		err = fmt.Errorf("%s: %w", attempt.target, errTooLarge)
	}
	if err != nil {
		return fmt.Errorf("fetch %s: %s", r.address.displayName, r.sanitizeMessage(err.Error()))
	}
	r.fetched.Store(next)
	return nil
}

// fetchAttempt is the state that the requests of one Fetch share.
type fetchAttempt struct {
	previous *snapshot
	target   plumbing.Hash
	// received has the ancestry that a failed request has delivered. It is nil until a request was sent.
	received commitTable
}

func (r *Remote) runAttempt(ctx context.Context, attempt *fetchAttempt, request fetchRequest) (next *snapshot, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	startTimeout := func(action string, timeout time.Duration) *time.Timer {
		return time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%s: timeout after %s", action, timeout)) })
	}
	listTimer := startTimeout("list refs", listTimeout)
	defer listTimer.Stop()
	connection, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.close()
	refs, err := connection.listRefs(ctx)
	if err != nil {
		return nil, err
	}
	listTimer.Stop()
	attempt.target, err = refs.resolveRef(r.ref)
	switch {
	case err != nil:
		return nil, err
	case attempt.target.IsZero():
		return nil, errors.New("--git-ref is the zero hash")
	case attempt.target == attempt.previous.target:
		return attempt.previous, nil
	case attempt.target == r.oversizedTarget:
		return nil, errTooLarge
	}
	defer startTimeout("download commit", fetchTimeout).Stop()
	return attempt.downloadCommit(ctx, connection, request)
}

func (a *fetchAttempt) downloadCommit(ctx context.Context, connection connection, request fetchRequest) (*snapshot, error) {
	request.target = a.target
	if request.base == request.target { // the ref has changed from an annotated tag to its commit
		request.base = plumbing.ZeroHash
	}
	objects, err := connection.fetchObjects(ctx, request)
	source := objectChain{a.previous.objects, objects}
	if a.received == nil {
		commit, _ := peelTags(source, a.target) // newSnapshot reports the error
		a.received = collectAncestors(source, commit, a.previous.ancestors)
	}
	if err != nil {
		return nil, err
	}
	return newSnapshot(source, a.target, a.received)
}

func (r *Remote) connect(ctx context.Context) (connection, error) {
	switch r.address.url.Scheme {
	case "file":
		return connectFile(r.address.url.Path)
	case "ssh":
		return connectSSH(ctx, r.address.url, r.getenv)
	}
	return connectHTTP(*r.address.url, r.getToken())
}

func (r *Remote) getToken() string { return strings.TrimSpace(r.getenv(tokenVariable)) }

// sanitizeMessage returns one line without the token, because a server can echo a request's header in its response.
func (r *Remote) sanitizeMessage(message string) string {
	if token := r.getToken(); token != "" {
		header := base64.StdEncoding.EncodeToString([]byte(getHTTPUser(r.address.url) + ":" + token))
		message = secret.Redact(message, secret.New(token), secret.New(header))
	}
	message = textutil.StripControlChars(strings.Join(strings.Fields(message), " "))
	return strings.ToValidUTF8(message[:min(len(message), maxErrorLength)], "")
}

// CheckOut switches Files and the revision to the latest fetched commit.
// The caller must not call it during a load, which would then read two commits.
func (r *Remote) CheckOut() { r.checkedOut.Store(r.fetched.Load()) }

// Files returns a view of the commit that is currently checked out. Its root directory is ".".
func (r *Remote) Files() fileset.FileSystem { return commitFiles{checkedOut: &r.checkedOut} }

// ReadHead returns the hash of the commit that is checked out.
func (r *Remote) ReadHead() string { return r.checkedOut.Load().commit.String() }

// ReadRevision returns the commit that is checked out. It is never dirty.
func (r *Remote) ReadRevision(map[string][]byte) (desired.Revision, error) {
	current := r.checkedOut.Load()
	return desired.Revision{
		Commit:      current.commit.String(),
		CommittedAt: time.Unix(current.ancestors[current.commit].committedAt, 0).UTC(),
		History:     &remoteHistory{remote: r, commit: current.commit, ancestors: current.ancestors},
	}, nil
}

// Directories returns nil, because a Remote has no files on the host.
func (r *Remote) Directories() []string { return nil }
