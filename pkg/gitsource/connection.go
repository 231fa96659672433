package gitsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/damper-ctl/damper/pkg/textutil"
)

// connection is one exchange with a repository: a listing of its refs, then at most one fetch.
type connection interface {
	listRefs(ctx context.Context) (refTable, error)
	// fetchObjects returns the objects that it has received even with an error. They are valid until close.
	fetchObjects(ctx context.Context, request fetchRequest) (objectReader, error)
	close()
}

type fetchRequest struct {
	target plumbing.Hash // a commit or an annotated tag
	// base is a commit whose objects the server may omit, or zero.
	base  plumbing.Hash
	depth int
}

// refTable maps the full name of each ref, and HEAD, to its object.
type refTable map[string]plumbing.Hash

// resolveRef accepts a branch, a tag, a full ref name or a full hash. An empty ref selects the default branch.
func (t refTable) resolveRef(ref string) (plumbing.Hash, error) {
	if plumbing.IsHash(ref) {
		return plumbing.NewHash(ref), nil
	}
	if ref == "" {
		// The HEAD of a new bare repository often names a branch that is never pushed.
		if hash := cmp.Or(t["HEAD"], t["refs/heads/main"]); !hash.IsZero() {
			return hash, nil
		}
		return plumbing.ZeroHash, errors.New("the repository has no default branch; select one with --git-ref")
	}
	branch := t["refs/heads/"+ref]
	tag := t["refs/tags/"+ref]
	if !branch.IsZero() && !tag.IsZero() {
		return plumbing.ZeroHash, fmt.Errorf("--git-ref %q is both a branch and a tag; prefix it with refs/heads/ or refs/tags/", ref)
	}
	if hash := cmp.Or(t[ref], branch, tag); !hash.IsZero() {
		return hash, nil
	}
	var shortNames []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		shortNames = append(shortNames, strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/tags/"))
	}
	return plumbing.ZeroHash, fmt.Errorf("--git-ref %q is not a branch, a tag or a full commit hash%s", ref, textutil.FormatSuggestion(ref, shortNames))
}

// uploadPackSession is the client of git-upload-pack.
type uploadPackSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// serverConnection is the connection of HTTP and SSH.
type serverConnection struct {
	session      uploadPackSession
	capabilities *capability.List // set by listRefs
}

func (c *serverConnection) listRefs(ctx context.Context) (refTable, error) {
	advertisement, err := c.session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return nil, err
	}
	c.capabilities = advertisement.Capabilities
	refs := refTable(advertisement.References)
	if advertisement.Head != nil {
		refs["HEAD"] = *advertisement.Head
	}
	return refs, nil
}

func (c *serverConnection) fetchObjects(ctx context.Context, request fetchRequest) (objectReader, error) {
	objects := memoryObjects{}
	message := packp.NewUploadPackRequest()
	message.Wants = []plumbing.Hash{request.target}
	if !request.base.IsZero() {
		message.Haves = []plumbing.Hash{request.base}
	}
	for _, name := range []capability.Capability{capability.Shallow, capability.OFSDelta, capability.Sideband64k, capability.NoProgress} {
		if c.capabilities.Supports(name) {
			_ = message.Capabilities.Set(name) // fails only for a capability that needs a value
		}
	}
	if c.capabilities.Supports(capability.Shallow) {
		message.Depth = packp.DepthCommits(request.depth)
	}
	response, err := c.session.UploadPack(ctx, message)
	if err != nil {
		return objects, fmt.Errorf("request %s: %w", request.target, err)
	}
	defer response.Close()
	var pack io.Reader = response
	if c.capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	return objects, objects.addPack(pack)
}

func (c *serverConnection) close() {
	_ = c.session.Close() // nothing was written to the repository
}
