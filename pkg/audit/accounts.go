package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/store"
)

// Accounts distinguishes damper's audit events from those of operators. It is used for attribution, and to avoid passes.
//
// Not every release returns the account of a token. A service then finds it in the audit log:
// it is the account that has both taken an apply lock and made a write that the service expects.
type Accounts struct {
	client *airflow.Client
	// loadLegacyAccount reads the name that an earlier release stored for a token.
	loadLegacyAccount func(context.Context) string

	mu         sync.Mutex
	names      []string
	isResolved bool // the server was queried for the account of the client
	// lockHolders has the accounts under which the audit log shows an apply lock.
	lockHolders map[string]bool
}

// legacyAccountRecord is the format 1 record of the `account` table.
type legacyAccountRecord struct {
	Name string `json:"name"`
}

// NewAccounts returns the set of the client's own account and those in `airflow.accounts`.
func NewAccounts(client *airflow.Client, state *desired.State) *Accounts {
	table := store.NewTable[legacyAccountRecord](store.NewAirflow(client), store.AccountTable, 1)
	return &Accounts{
		client:      client,
		lockHolders: map[string]bool{},
		names:       slices.Clone(state.ListAirflowAccounts()),
		loadLegacyAccount: func(ctx context.Context) string {
			record, _ := table.Get(ctx, cmp.Or(state.FullOwner(), "-")) // without it, damper's pause counts as an operator's
			return record.Value.Name
		},
	}
}

// IsOwnEvent reports whether one of damper's accounts caused event through the REST API.
func (a *Accounts) IsOwnEvent(event airflow.Event) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	matchesEvent := func(name string) bool { return name != "" && strings.EqualFold(name, event.Account) }
	return event.Channel == airflow.ChannelAPI && (matchesEvent(a.client.Username()) || slices.ContainsFunc(a.names, matchesEvent))
}

// ResolveOwnAccount adds the client's account if the login or the server reveals it. It queries the server at most once.
func (a *Accounts) ResolveOwnAccount(ctx context.Context) {
	a.mu.Lock()
	wasResolved := a.isResolved
	a.isResolved = true
	a.mu.Unlock()
	if !wasResolved {
		name, _ := a.client.GetAccount(ctx) // without it, the account is learned from the audit log
		a.addName(name)
	}
}

// LearnFromEvents records the accounts that created an apply lock, if the client's own account is unknown.
func (a *Accounts) LearnFromEvents(events []airflow.Event) {
	if a.client.Username() != "" {
		return
	}
	isLock := func(name string) bool { return store.MayBeAirflowRecord(store.LockTable, name) }
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, event := range events {
		if event.Channel == airflow.ChannelAPI && !event.IsDelete && slices.ContainsFunc(slices.Concat(event.Names, event.MaskedNames), isLock) {
			a.lockHolders[event.Account] = true
		}
	}
}

// LearnFromExpectedWrite takes the event of an object that this process has just written.
func (a *Accounts) LearnFromExpectedWrite(event airflow.Event) {
	if a.hasTakenLock(event) {
		a.addName(event.Account)
	}
}

func (a *Accounts) hasTakenLock(event airflow.Event) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return event.Channel == airflow.ChannelAPI && a.lockHolders[event.Account]
}

// learnLegacyAccount is for DAGs that an earlier release paused, and that have no entry in the apply record.
func (a *Accounts) learnLegacyAccount(ctx context.Context) {
	if a.client.Username() == "" {
		a.addName(a.loadLegacyAccount(ctx))
	}
}

func (a *Accounts) addName(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.names, name) {
		a.names = append(a.names, name)
	}
}
