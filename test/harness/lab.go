package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// FindProgram returns the path of a program that the lab provides, installing it first if necessary:
// supervisord, supervisorctl, sshd, ssh, ssh-keygen, alertmanager, amtool, chromium, nomad, vault, sops or age-keygen.
func FindProgram(tb testing.TB, name string) string {
	tb.Helper()
	return getSharedLab(tb).runLab(nil, "which", name)
}

// lab is one run directory of hack/lab.
type lab struct {
	tb  testing.TB
	dir string
}

func getSharedLab(tb testing.TB) lab {
	tb.Helper()
	lock, err := lockLab()
	requireNoError(tb, "lock a lab", err)
	return lab{tb, filepath.Dir(lock.Path())}
}

// lockLab locks one of the labs in DAMPER_LAB_RUN until the process exits. Test packages therefore run
// concurrently if there are several labs and sequentially if there is one, and cannot deadlock.
var lockLab = sync.OnceValues(func() (*flock.Flock, error) {
	root, err := findRoot()
	if err != nil {
		return nil, err
	}
	dirs := filepath.SplitList(cmp.Or(os.Getenv("DAMPER_LAB_RUN"), filepath.Join(root, ".lab", "run")))
	for ; ; time.Sleep(200 * time.Millisecond) {
		for _, dir := range dirs {
			if _, err := os.Stat(filepath.Join(dir, "ports")); err != nil {
				return nil, fmt.Errorf("no lab is up in %s: run `hack/lab up` first, or `make test`", dir)
			}
			lock := flock.New(filepath.Join(dir, "tests.lock"))
			if isLocked, err := lock.TryLock(); isLocked || err != nil {
				return lock, err
			}
		}
	}
})

// runLab runs hack/lab with the additional environment variables in env, and returns its stdout.
func (l lab) runLab(env []string, args ...string) string {
	l.tb.Helper()
	cmd := exec.Command(filepath.Join(FindRepoRoot(l.tb), "hack", "lab"), args...)
	cmd.Env = append(append(os.Environ(), env...), "DAMPER_LAB_RUN="+l.dir)
	text, err := runCommand(cmd)
	requireNoError(l.tb, "run hack/lab", err)
	return text
}

// readAddress returns the host:port of server.
func (l lab) readAddress(server string) string {
	l.tb.Helper()
	ports, err := os.ReadFile(filepath.Join(l.dir, "ports"))
	requireNoError(l.tb, "read the lab's ports", err)
	_, rest, _ := strings.Cut(string(ports), server+" ")
	port, _, _ := strings.Cut(rest, "\n")
	return "127.0.0.1:" + port
}

// logOnFailure logs the tail of a server's log file if the test fails.
func (l lab) logOnFailure(name string) {
	l.tb.Cleanup(func() {
		if !l.tb.Failed() {
			return
		}
		if text, err := os.ReadFile(filepath.Join(l.dir, name+".log")); err == nil {
			l.tb.Logf("%s.log\n%s", name, truncateToTail(string(text)))
		}
	})
}

// A serverLock gives one test of this process exclusive use of a server.
type serverLock struct {
	mu     sync.Mutex
	holder atomic.Pointer[string]
}

// acquire blocks until the lock is free, and holds it until the test ends. It returns false if the test or one of
// its ancestors already holds it.
func (l *serverLock) acquire(tb testing.TB) bool {
	name := tb.Name() + "/"
	if holder := l.holder.Load(); holder != nil && strings.HasPrefix(name, *holder) {
		return false
	}
	l.mu.Lock()
	l.holder.Store(&name)
	tb.Cleanup(func() {
		l.holder.Store(nil)
		l.mu.Unlock()
	})
	return true
}
