// Package programs reconciles long-running Supervisor programs.
//
// A program's ownership marker is the first line of its configuration file on the
// host. A placement record lists the hosts that have programs, so that a program is
// still found after the configuration stops assigning it to that host, and so that
// hosts that only define a pool are never contacted.
package programs

import (
	"context"

	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

// Handler is the reconcile.Reader and reconcile.Writer of programs.
type Handler struct {
	connect     ConnectFunc
	recordStore store.Store
}

// ConnectFunc connects to a supervisord. In a dry run, it must return a read-only client.
type ConnectFunc func(context.Context, supervisor.Config) (*supervisor.Client, error)

// New returns a Handler. If recordStore is nil, no placement record is kept.
func New(connect ConnectFunc, recordStore store.Store) *Handler {
	return &Handler{connect: connect, recordStore: recordStore}
}
