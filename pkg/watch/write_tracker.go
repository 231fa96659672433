package watch

import (
	"context"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

const (
	// ownEventTimeout is how long after a write its audit event may still arrive.
	ownEventTimeout = 3 * auditPollInterval
	// inFlightWriteTimeout replaces ownEventTimeout until the write returns.
	inFlightWriteTimeout = time.Hour
)

// TrackWrites wraps writer so that the audit events of its writes trigger no further pass.
// The account alone cannot identify those events: replicas, CI and operators may share the account.
func (s *AuditLogState) TrackWrites(writer reconcile.Writer) reconcile.Writer {
	return trackingWriter{auditLogState: s, next: writer}
}

type trackingWriter struct {
	auditLogState *AuditLogState
	next          reconcile.Writer
}

func (w trackingWriter) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	w.auditLogState.beginWrites(changes)
	defer w.auditLogState.endWrites(changes)
	return w.next.Write(ctx, state, changes)
}

func (s *AuditLogState) beginWrites(changes []reconcile.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expectedWrites == nil {
		s.expectedWrites = map[resource.ID]time.Time{}
	}
	for _, change := range changes {
		s.expectedWrites[change.ID] = time.Now().Add(inFlightWriteTimeout)
	}
}

// endWrites starts ownEventTimeout for the changes whose events have not arrived yet.
func (s *AuditLogState) endWrites(changes []reconcile.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range changes {
		if _, isExpected := s.expectedWrites[change.ID]; isExpected {
			s.expectedWrites[change.ID] = time.Now().Add(ownEventTimeout)
		}
	}
}
