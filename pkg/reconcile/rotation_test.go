package reconcile

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// rotationStep is one pass, with all hidden values requested, of a writer that has a secret.
type rotationStep struct {
	writer rotationWriter
	secret string
	// login is the credential from which the rotation key is derived. The default is the same for all writers.
	login string
	// expected is the live value afterwards.
	expected string
}

type rotationWriter int

const (
	startedService rotationWriter = iota
	runningService
	oneShot
	forcedOneShot
)

func TestRotationOrder(t *testing.T) {
	id := resource.KindVariable.ID("api_token")
	for name, steps := range map[string][]rotationStep{
		"service rotates": {
			{writer: runningService, secret: "b", expected: "b"},
			{writer: startedService, secret: "c", expected: "c"},
		},
		"rotation by CI stands until the service's secret changes": {
			{writer: oneShot, secret: "b", expected: "b"},
			{writer: runningService, secret: "a", expected: "b"},
			{writer: startedService, secret: "a", expected: "b"},
			{writer: runningService, secret: "c", expected: "c"},
		},
		"rotation by CI with another login stands": {
			{writer: oneShot, secret: "b", login: "ci", expected: "b"},
			{writer: startedService, secret: "a", expected: "b"},
		},
		"rotation by the service stands until it is forced": {
			{writer: runningService, secret: "b", expected: "b"},
			{writer: oneShot, secret: "a", expected: "b"},
			{writer: startedService, secret: "c", expected: "c"},
			{writer: oneShot, secret: "a", expected: "c"},
			{writer: forcedOneShot, secret: "a", expected: "a"},
			{writer: runningService, secret: "c", expected: "a"},
		},
		"rotation by the service stands against CI with another login": {
			{writer: oneShot, secret: "a", login: "ci", expected: "a"},
			{writer: runningService, secret: "b", expected: "b"},
			{writer: oneShot, secret: "a", login: "ci", expected: "b"},
			{writer: oneShot, secret: "c", login: "ci", expected: "c"},
		},
		"CI rolls back after it has followed the service": {
			{writer: runningService, secret: "b", expected: "b"},
			{writer: oneShot, secret: "b", expected: "b"},
			{writer: oneShot, secret: "a", expected: "a"},
		},
		"service rolls back": {
			{writer: runningService, secret: "b", expected: "b"},
			{writer: runningService, secret: "a", expected: "a"},
			{writer: oneShot, secret: "b", expected: "a"},
		},
		"new login of the service does not retire the secret of CI": {
			{writer: oneShot, secret: "b", login: "ci", expected: "b"},
			{writer: startedService, secret: "a", login: "new", expected: "a"},
			{writer: oneShot, secret: "b", login: "ci", expected: "b"},
		},
	} {
		for _, fingerprintKey := range []string{"", "key"} {
			t.Run(fmt.Sprintf("%s, fingerprint key %q", name, fingerprintKey), func(t *testing.T) {
				server := newFakeServer(t)
				serviceHashes := map[resource.ID]string{}
				for index, step := range append([]rotationStep{{writer: startedService, secret: "a", expected: "a"}}, steps...) {
					options := withKey(fingerprintKey)
					options.RotationKey = FingerprintKey(secret.New(cmp.Or(fingerprintKey, step.login, "shared")))
					options.IsService = step.writer == startedService || step.writer == runningService
					switch step.writer {
					case runningService:
						options.SecretHashes = serviceHashes
					case forcedOneShot:
						options.Force = resource.Selector{id}
					}
					if step.login == "new" && fingerprintKey != "" {
						step.expected = "b" // the login is not part of the key
					}
					previous := server.variables[id.Name].value
					server.env["TOKEN"] = "secret-" + step.secret
					change, _ := server.converge(false, "{owner: data, variables: {api_token: '${env:TOKEN}'}}", options).Find(id)
					actual := server.variables[id.Name].value
					if actual != "secret-"+step.expected {
						t.Fatalf("step %d: value = %q, expected secret-%s", index, actual, step.expected)
					}
					if options.IsService {
						serviceHashes[id] = change.SecretHash
						if index > 0 && change.SecretRotated != (actual != previous) {
							t.Errorf("step %d: SecretRotated = %t, but the value went from %q to %q", index, change.SecretRotated, previous, actual)
						}
					}
				}
			})
		}
	}
}

func TestLiteralSecretOfOlderCommitIsNoRotation(t *testing.T) {
	server := newFakeServer(t)
	id := resource.KindVariable.ID("api_token")
	engine := &Engine{Handlers: []Handler{{Kind: resource.KindVariable, Reader: server, Writer: server, Records: server}}}
	options := Options{RotationKey: FingerprintKey(secret.New("key")), SecretHashes: map[resource.ID]string{}}
	applyCommit := func(commit int64, isService bool) {
		state := server.loadState(fmt.Sprintf("{owner: data, variables: {api_token: secret-%d}}", commit))
		state.Revision = desired.Revision{Commit: fmt.Sprint(commit), CommittedAt: time.Unix(commit, 0)}
		options.IsService = isService
		if change, _ := engine.Converge(t.Context(), state, options, 0).Find(id); isService {
			options.SecretHashes[id] = change.SecretHash
		}
	}
	applyCommit(1, true)
	applyCommit(3, false)
	applyCommit(2, true)
	if actual := server.variables[id.Name].value; actual != "secret-3" {
		t.Errorf("value = %q, expected secret-3", actual)
	}
}
