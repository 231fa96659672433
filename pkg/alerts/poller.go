package alerts

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/poll"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

// A row can commit later than its timestamp, or get its timestamp from a slow clock. Therefore each
// poll overlaps the previous one, and a periodic rescan uses a much longer overlap.
const (
	pollsPerRescan    = 20
	rescanOverlap     = 3 * time.Minute
	pollsPerClockSync = 10 * pollsPerRescan
)

var pollPolicy = poll.Policy{
	Overlap:     5 * time.Second,
	DedupWindow: 5 * time.Minute,
	MaxLookback: maxEventAge,
	MaxSpan:     6 * time.Hour, // limits memory use while catching up
}

// runPoller turns Airflow's DAG runs and task instances into events during one Run.
type runPoller struct {
	config    Config
	log       *zap.Logger
	metrics   *metrics
	state     *sharedState
	router    *router
	tags      *tagCache
	startedAt time.Time

	successCount   int // number of successful polls
	clockSkew      time.Duration
	airflowVersion airflow.Version
}

// runPollLoop waits until stateLoaded is closed, and then polls until ctx is canceled.
func (p *runPoller) runPollLoop(ctx context.Context, stateLoaded <-chan struct{}) {
	select {
	case <-ctx.Done():
		return
	case <-stateLoaded:
	}
	errorLog := errorLogger{log: p.log, failureMessage: "DAG run poll failed; alerts are delayed", recoveryMessage: "DAG run poll recovered"}
	var delay time.Duration
	for backoff.Sleep(ctx, delay) {
		isCaughtUp, err := p.pollOnce(ctx)
		if ctx.Err() == nil {
			errorLog.logResult(err)
		}
		delay = p.config.PollInterval
		if err == nil && !isCaughtUp {
			delay = 0
		}
	}
}

// pollOnce reads the rows that changed, and reports whether the cursors reached the current time.
func (p *runPoller) pollOnce(ctx context.Context) (isCaughtUp bool, err error) {
	isRescan := p.successCount%pollsPerRescan == 0
	// A non-zero skew is measured again sooner, because a slow response distorts the measurement.
	if p.successCount%pollsPerClockSync == 0 || p.clockSkew != 0 && isRescan {
		if err := p.readServerInfo(ctx); err != nil {
			return false, err
		}
		p.initCursors()
	}
	p.state.mu.Lock()
	runCursor := p.state.persistent.RunCursor
	taskCursor := p.state.persistent.TaskCursor
	p.state.mu.Unlock()
	// Round(0) strips the monotonic reading, so that now compares the same way with stored and in-memory times.
	now := time.Now().Add(p.clockSkew).Round(0)

	runQuery := buildQuery(runCursor, now, isRescan, airflow.StateRunning, airflow.StateSuccess, airflow.StateFailed)
	runs, err := p.config.Airflow.ListRuns(ctx, runQuery)
	if err != nil {
		return false, err
	}
	isCaughtUp = runQuery.To.Equal(now)

	// Task events precede the event of their run, but a failed task query must not delay the runs.
	// The scheduler continually updates an active run, so if no run changed, no task changed.
	var taskErr error
	if !taskCursor.IsZero() && (len(runs) > 0 || isRescan || now.Sub(taskCursor.Position) > pollPolicy.MaxSpan) {
		taskQuery := buildQuery(taskCursor, now, isRescan, p.selectTaskStates()...)
		taskErr = p.pollTasks(ctx, taskCursor, taskQuery)
		isCaughtUp = isCaughtUp && taskQuery.To.Equal(now)
	}
	if err := p.processRuns(ctx, runCursor, runs, runQuery.To); err != nil {
		return false, err
	}
	if taskErr == nil {
		p.successCount++
	}
	return isCaughtUp, taskErr
}

func buildQuery(cursor poll.Cursor, now time.Time, isRescan bool, states ...string) airflow.RunQuery {
	policy := pollPolicy
	if isRescan {
		policy.Overlap = rescanOverlap
	}
	from, to := cursor.NextRange(now, policy)
	return airflow.RunQuery{From: from, To: to, States: states}
}

func (p *runPoller) readServerInfo(ctx context.Context) (err error) {
	p.airflowVersion, err = p.config.Airflow.GetVersion(ctx)
	if err != nil {
		return err
	}
	p.clockSkew, err = p.config.Airflow.MeasureClockSkew(ctx)
	return err
}

// initCursors starts the cursors that are needed, and clears the task cursor if no receiver subscribes to task events.
func (p *runPoller) initCursors() {
	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	persistedState := p.state.persistent
	initialCursor := poll.NewCursor(p.startedAt.Add(p.clockSkew).UTC())
	if persistedState.RunCursor.IsZero() {
		persistedState.RunCursor = initialCursor
		p.state.recordChangeLocked()
	}
	needsTasks := hasSubscriber(p.config.State, taskEventTypes...)
	switch {
	case needsTasks && persistedState.TaskCursor.IsZero():
		persistedState.TaskCursor = initialCursor
		p.state.recordChangeLocked()
	case !needsTasks && !persistedState.TaskCursor.IsZero():
		persistedState.TaskCursor = poll.Cursor{}
		p.state.recordChangeLocked()
	}
}

// selectNewEvents removes the events that are in SeenEvents or that --only excludes, and sorts the rest by time.
func (p *runPoller) selectNewEvents(events []model.Event) []model.Event {
	p.state.mu.Lock()
	defer p.state.mu.Unlock()
	events = slices.DeleteFunc(events, func(event model.Event) bool {
		return p.state.persistent.SeenEvents.Contains(event.ID) || !p.config.Only.Matches(resource.KindDAG.ID(event.DAG))
	})
	slices.SortStableFunc(events, func(a, b model.Event) int { return a.Time.Compare(b.Time) })
	return events
}
