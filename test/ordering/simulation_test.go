package ordering_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/target"
)

var simulationSeedCount = flag.Int("seeds", 32, "the number of seeds of TestSimulationEndsAtNewestCommit")

var simulatedRotationKey = reconcile.FingerprintKey(secret.New("key"))

const (
	// newestCommit is the last of a linear history that starts at 1. Commit N sets each value to N.
	newestCommit     = 4
	maxClockSkew     = 2 * time.Hour
	killProbability  = 0.7
	simulatedTimeout = 10 * time.Second
)

// TestSimulationEndsAtNewestCommit runs two CI runners and a service on a virtual clock. Each takes commits in a random
// order, and is killed at random requests. The only guarantee is that CI repeats the job of the newest commit until it succeeds.
func TestSimulationEndsAtNewestCommit(t *testing.T) {
	var killCount, refusalCount atomic.Int64
	for seed := range uint64(*simulationSeedCount) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := newSimulation(t, seed) // outside the bubble, in which the fakes' listeners would stop the clock
			synctest.Test(t, s.runWriters)
			s.assertFinalState(t)
			killCount.Add(s.killCount.Load())
			refusalCount.Add(s.refusalCount.Load())
		})
	}
	t.Logf("%d kills, %d refused applies", killCount.Load(), refusalCount.Load())
	if killCount.Load() == 0 || refusalCount.Load() == 0 {
		t.Error("the simulation killed no process or refused no apply, expected both")
	}
}

type simulation struct {
	seed    uint64
	airflow *airflowtest.Server
	nomad   *nomadtest.Server
	// isShallow is true if no clone has the history. Committer times are then in order, and otherwise random.
	isShallow   bool
	committedAt [newestCommit + 1]time.Time

	killCount, refusalCount atomic.Int64

	mu sync.Mutex
	// batchRuns has the commit of each run of the batch job, in order.
	batchRuns []int
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{seed: seed, airflow: airflowtest.New(t, 2+int(seed%2)), nomad: nomadtest.NewServer(t), isShallow: seed%4 >= 2}
	random := s.newRandom("commits")
	for commit := range s.committedAt {
		s.committedAt[commit] = time.Date(2030, 1, 1, 0, commit, 0, 0, time.UTC)
		if !s.isShallow {
			s.committedAt[commit] = s.committedAt[commit].Add(drawClockSkew(random))
		}
	}
	s.airflow.SetDAGs(airflowtest.DAG{ID: "nightly"})
	observeRegistrations(s.nomad, func(job *api.Job) {
		commit, _ := strconv.Atoi(strings.Trim(fmt.Sprint(job.TaskGroups[0].Tasks[0].Config["args"]), "[]"))
		s.nomad.CompleteAllocations(api.DefaultNamespace, *job.ID)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.batchRuns = append(s.batchRuns, commit)
	})
	return s
}

func drawDuration(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func drawClockSkew(random *rand.Rand) time.Duration {
	return drawDuration(random, 2*maxClockSkew) - maxClockSkew
}

func formatSimulatedConfig(commit int) string {
	config := fmt.Sprintf(pruningHeader+`
pools: {etl: %[1]d, default_pool: %[1]d}
connections: {api: {type: http, password: "secret-%[1]d"}}
dags: {nightly: {paused: %[2]t}}
jobs:
  migrate: %[3]s
variables:
  same: a
  version: v%[1]d
  only_in_%[1]d: a
`, commit, commit%2 == 1, formatBatchJob(commit))
	if commit != newestCommit-1 {
		config += "  declared_again: a\n"
	}
	return config
}

func (s *simulation) assertFinalState(t *testing.T) {
	airflow := fakeAirflow{s.airflow}
	f := &fixture{t: t, airflow: airflow}
	newest := strconv.Itoa(newestCommit)
	f.assertValues("pool/etl", newest, "pool/default_pool", newest, "connection/api", "secret-"+newest,
		"variable/same", "a", "variable/version", "v"+newest, "variable/declared_again", "a")
	assertEqual(t, "the variables of single commits", fmt.Sprint(airflow.listVariables("only_in_")), "map[only_in_"+newest+":a]")
	dag, _ := s.airflow.DAG("nightly")
	assertEqual(t, "the pause state", dag.Paused, newestCommit%2 == 1)

	isIncreasing := slices.IsSorted(s.batchRuns) && len(slices.Compact(slices.Clone(s.batchRuns))) == len(s.batchRuns)
	if !isIncreasing || !slices.Contains(s.batchRuns, newestCommit) {
		t.Errorf("the batch job ran for commits %v, expected each at most once, in order, up to %d", s.batchRuns, newestCommit)
	}
}

func (s *simulation) runWriters(t *testing.T) {
	ctx, stopService := context.WithCancel(t.Context())
	var serviceRunner, ciRunners sync.WaitGroup
	serviceRunner.Go(func() { s.runService(ctx, t) })
	ciRunners.Go(func() { s.runCIRunner(t, "ci1", newestCommit) })
	ciRunners.Go(func() { s.runCIRunner(t, "ci2") })
	ciRunners.Wait()
	time.Sleep(2 * reconcile.PruneDelay) // in which a service with an older commit could do harm
	stopService()
	serviceRunner.Wait()
	time.Sleep(time.Hour) // ends the timers and requests of stopped processes
}

// runCIRunner runs jobs of random commits, and those of requiredCommits until they succeed.
func (s *simulation) runCIRunner(t *testing.T, name string, requiredCommits ...int) {
	random := s.newRandom(name)
	clockSkew := drawClockSkew(random)
	commits := slices.Clone(requiredCommits)
	for range 3 {
		commits = append(commits, 1+random.IntN(newestCommit))
	}
	random.Shuffle(len(commits), func(i, j int) { commits[i], commits[j] = commits[j], commits[i] })
	for jobIndex, commit := range commits {
		options := reconcile.Options{RotationKey: simulatedRotationKey}
		hasFailed := false
		for attempt := 0; ; attempt++ {
			time.Sleep(drawDuration(random, 10*time.Second))
			process := s.newProcess(t.Context(), fmt.Sprint(name, ".", jobIndex, ".", attempt), random)
			report := s.runCIJob(t, process, commit, clockSkew, options)
			if process.isKilled.Load() && slices.Contains(requiredCommits, commit) {
				continue
			}
			job, _ := report.Find(resource.KindJob.ID("migrate"))
			if commit == newestCommit && strings.Contains(job.Reason, "may have run") && options.Retry == nil {
				// A clock that is over an hour ahead makes an interrupted registration look old, and an operator must decide.
				options.Retry = resource.Selector{job.ID}
				continue
			}
			if commit == newestCommit && !process.isKilled.Load() && (report.HasFailures() || report.HasPendingChanges()) {
				// A check-and-set can fail on a record that an interrupted process wrote after the plan.
				if !hasFailed && strings.Contains(job.Reason, store.ErrConflict.Error()) {
					hasFailed = true
					continue
				}
				t.Errorf("%s did not apply the newest commit: errors %v, job %s: %s", process.name, report.Errors, job.State, job.Reason)
			}
			break
		}
	}
}

func (s *simulation) runCIJob(t *testing.T, process *simulatedProcess, commit int, clockSkew time.Duration, options reconcile.Options) *reconcile.Report {
	defer process.cancel()
	_, state, err := s.loadCommit(commit)
	if err != nil {
		t.Error(err)
		return &reconcile.Report{}
	}
	engine, err := process.newEngine(state)
	if err != nil {
		t.Error(err)
		return &reconcile.Report{}
	}
	engine.Now = func() time.Time { return time.Now().Add(clockSkew) }
	report := engine.Converge(process.ctx, state, options, simulatedTimeout)
	if report.IsRefused {
		s.refusalCount.Add(1)
	}
	return report
}

// runService restarts the service after each kill. Its checkout advances at random times, and may never reach the newest commit.
func (s *simulation) runService(ctx context.Context, t *testing.T) {
	random := s.newRandom("service")
	checkout := &simulatedCheckout{simulation: s}
	checkout.commit.Store(1)
	reloadSignals := make(chan os.Signal, newestCommit)
	var pullTime time.Duration
	for range random.IntN(newestCommit) {
		pullTime += drawDuration(random, 40*time.Second)
		time.AfterFunc(pullTime, func() {
			checkout.commit.Add(1)
			reloadSignals <- syscall.SIGHUP
		})
	}
	for attempt := 0; ctx.Err() == nil; attempt++ {
		time.Sleep(drawDuration(random, 10*time.Second))
		process := s.newProcess(ctx, fmt.Sprint("service.", attempt), random)
		controller := &service.Service{
			Load:       checkout.loadConfig,
			Repository: checkout,
			Connect: func(state *desired.State) (*service.Runtime, error) {
				engine, err := process.newEngine(state)
				bulkEngine, bulkErr := process.newEngine(state)
				return &service.Runtime{Engine: engine, BulkEngine: bulkEngine, RotationKey: simulatedRotationKey}, errors.Join(err, bulkErr)
			},
			Interval: 10 * time.Second, ReloadSignals: reloadSignals, Log: zap.NewNop(),
		}
		if err := controller.Run(process.ctx); err != nil {
			t.Error(err)
			return
		}
	}
}

func (s *simulation) loadCommit(commit int) (*loader.Tree, *desired.State, error) {
	tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(formatSimulatedConfig(commit))})
	state, err := tree.BuildState(loader.Selection{})
	if err == nil {
		state.Revision = s.newRevision(commit)
	}
	return tree, state, err
}

func (s *simulation) newRevision(commit int) desired.Revision {
	return desired.Revision{Commit: strconv.Itoa(commit), CommittedAt: s.committedAt[commit], History: simulatedHistory{commit: commit, isShallow: s.isShallow}}
}

// simulatedHistory implements desired.CommitHistory.
type simulatedHistory struct {
	commit    int
	isShallow bool
}

func (h simulatedHistory) CompareWith(other string) desired.CommitOrder {
	otherCommit, _ := strconv.Atoi(other) // newRevision formatted it
	switch {
	case h.commit == otherCommit:
		return desired.CommitSame
	case h.isShallow:
		return desired.CommitOrderUnknown
	case h.commit < otherCommit:
		return desired.CommitOlder
	}
	return desired.CommitNewer
}

// simulatedCheckout implements service.Repository. As with a git remote, its head changes only at a load.
type simulatedCheckout struct {
	simulation   *simulation
	commit       atomic.Int64
	loadedCommit atomic.Int64
}

func (c *simulatedCheckout) loadConfig() (*loader.Tree, *desired.State, error) {
	c.loadedCommit.Store(c.commit.Load())
	return c.simulation.loadCommit(int(c.loadedCommit.Load()))
}

func (c *simulatedCheckout) ReadHead() string      { return fmt.Sprint(c.loadedCommit.Load()) }
func (c *simulatedCheckout) Directories() []string { return nil }

func (c *simulatedCheckout) ReadRevision(map[string][]byte) (desired.Revision, error) {
	return c.simulation.newRevision(int(c.loadedCommit.Load())), nil
}

func (p *simulatedProcess) newEngine(state *desired.State) (*reconcile.Engine, error) {
	env := map[string]string{
		"AIRFLOW_URL": p.simulation.airflow.URL, "AIRFLOW_USERNAME": "damper", "AIRFLOW_PASSWORD": "damper", "NOMAD_ADDR": p.simulation.nomad.URL,
	}
	return target.New(state, target.Options{Actor: p.name, Network: p, Getenv: func(name string) string { return env[name] }}).NewEngine()
}
