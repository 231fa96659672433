package reconcile

import (
	"errors"
	"time"
)

// findManualPause returns the pause of a DAG by anyone but damper, or the zero Edit. The last applied state decides, and the
// audit log only adds who and when. For a DAG that has no entry yet, the audit log is the only evidence.
func (p *planner) findManualPause(c *candidate) Edit {
	entry := c.comparison.entry
	logged := p.observed.Edits[c.ID]
	isExpired := logged.describeActivePause(p.state.Now, p.state.ManualPause()) == ""
	if c.comparison.hasEntry && logged.Pause && isExpired && errors.Is(p.observed.EditsErr, ErrAuditLogUnavailable) {
		logged = Edit{} // the log is incomplete, so the current pause may be a later one
	}
	switch {
	case c.comparison.hasEntry && !entry.Running && !entry.ManualPause.Pause:
		return Edit{}
	case logged.IsDelete: // Airflow has created the DAG again, and new DAGs start paused
		return Edit{}
	case logged.Pause && (entry.ManualPause.By == "" || logged.At.After(entry.ManualPause.At)):
		return logged
	case entry.ManualPause.Pause:
		return entry.ManualPause
	case entry.Running:
		return Edit{Pause: true, At: p.state.Now.UTC().Truncate(time.Second)}
	}
	return Edit{}
}

// guardManualPause blocks the unpause of a DAG that an operator or the scheduler paused, or may have paused.
func guardManualPause(p *planner, c *candidate) {
	if !c.unpausesDAG() {
		return
	}
	pause := p.findManualPause(c)
	reason := pause.describeActivePause(p.state.Now, p.state.ManualPause())
	err := p.observed.EditsErr
	switch {
	case reason != "":
		c.Cause = CauseDrift
		c.Edit = &pause
		c.cancelWrite(StatePaused, reason)
	// Only the audit log shows that a pause is the scheduler's, which does not expire.
	case (!c.comparison.hasEntry || pause.Pause) && err != nil && !errors.Is(err, ErrAuditLogUnavailable):
		c.cancelWrite(StatePending, "check for a manual pause: "+err.Error())
		c.Requeue = true
	}
}

// setPauseState sets the fields of a DAG's entry from which later passes detect a manual pause.
func (p *planner) setPauseState(entry *LastApplied, c *candidate) {
	entry.Running = c.object.Unpause && c.State != StateKept
	wasAlreadyPaused := !c.object.Unpause && c.Action == ActionNone && c.State == StateInSync
	// A manual pause outlasts a window. Only a change to `paused: true` without windows replaces it.
	mayBeWindowPause := !c.comparison.valuesChanged || len(c.object.Desired.Windows) > 0
	switch {
	case c.State == StatePaused:
		entry.ManualPause = *c.Edit
	case wasAlreadyPaused && mayBeWindowPause && c.comparison.hasEntry:
		entry.ManualPause = p.findManualPause(c)
	}
}

// invalidateRunningState ends the state "last applied as running" of a DAG that may next be paused without an operator.
func (p *planner) invalidateRunningState(c *candidate) {
	if c.comparison == nil || !c.comparison.entry.Running {
		return
	}
	entry := c.comparison.entry
	switch {
	case c.Action == ActionUpdate && !c.Unpause:
		// After a crash or a lost response, damper's own pause must not count as an operator's.
		entry.Running = false
		entry.ManualPause = Edit{}
		p.addRecordUpdate(c.ID, &entry, RecordBeforeWrite)
	case c.State == StatePending && !c.Exists && !entry.ManualPause.Pause:
		// The DAG may have been deleted, and would then start paused when Airflow parses it again.
		p.addRecordUpdate(c.ID, nil, RecordUnconditionally)
	}
}
