package applylock

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/store"
)

// poolRegister stores a lease in the description of a pool. Creating a pool is
// the one atomic create-if-absent that all Airflow releases have: on Airflow 2, creating a variable overwrites.
type poolRegister struct {
	client *airflow.Client
	name   string

	// takeoverMutex is the text of another contender's takeover pool, first seen at takeoverSeenAt.
	takeoverMutex  string
	takeoverSeenAt time.Time
}

// NewAirflowRegister returns the register of the lock of an owner. One goroutine at a time may use it.
func NewAirflowRegister(client *airflow.Client, owner string) Register {
	digest := sha256.Sum256([]byte(owner)) // an owner may contain a slash, and a pool's name may not
	return &poolRegister{client: client, name: store.AirflowVariableKey(store.LockTable, hex.EncodeToString(digest[:6]))}
}

func (r *poolRegister) String() string { return "Airflow pool " + r.name }

func (r *poolRegister) Read(ctx context.Context) (string, error) { return r.readPool(ctx, r.name) }

func (r *poolRegister) readPool(ctx context.Context, name string) (string, error) {
	pool, err := r.client.GetPool(ctx, name)
	if errors.Is(err, airflow.ErrNotFound) {
		return "", nil
	}
	return cmp.Or(pool.Description, "{}"), err
}

func (r *poolRegister) createPool(ctx context.Context, name, text string) error {
	// One slot, because Airflow 3.1.7 rejects a pool with none.
	err := r.client.CreatePools(ctx, []airflow.Pool{{Name: name, Slots: 1, Description: text}})[0]
	if errors.Is(err, airflow.ErrExists) {
		return ErrConflict
	}
	return err
}

// CompareAndSwap replaces an existing lease under a second lock, because Airflow has no conditional update.
func (r *poolRegister) CompareAndSwap(ctx context.Context, previous, next string) error {
	if previous == "" {
		return r.createPool(ctx, r.name, next)
	}
	mutexName := r.name + ".takeover"
	err := r.createPool(ctx, mutexName, next)
	if errors.Is(err, ErrConflict) {
		return cmp.Or(r.deleteAbandonedMutex(ctx, mutexName), ErrConflict)
	}
	if err != nil {
		return err
	}
	defer r.client.DeletePools(context.WithoutCancel(ctx), []string{mutexName})
	current, err := r.Read(ctx)
	if err != nil {
		return err
	}
	if current != previous {
		return ErrConflict
	}
	return r.Replace(ctx, previous, next)
}

// takeoverTimeout limits the three requests for which a contender holds the second lock. With leaseTimeout and four polls it is under 30 s.
const takeoverTimeout = 7 * time.Second

func (r *poolRegister) deleteAbandonedMutex(ctx context.Context, name string) error {
	text, err := r.readPool(ctx, name)
	if err != nil || text == "" {
		return err
	}
	if text != r.takeoverMutex {
		r.takeoverMutex = text
		r.takeoverSeenAt = time.Now()
	}
	if time.Since(r.takeoverSeenAt) < takeoverTimeout && !decodeLease(text).Process.hasExited() {
		return nil
	}
	return r.client.DeletePools(ctx, []string{name})[0]
}

func (r *poolRegister) Replace(ctx context.Context, _, next string) error {
	if next == "" {
		return r.client.DeletePools(ctx, []string{r.name})[0]
	}
	err := r.client.UpdatePoolDescriptions(ctx, []airflow.Pool{{Name: r.name, Slots: 1, Description: next}})[0]
	if errors.Is(err, airflow.ErrNotFound) {
		return ErrConflict
	}
	return err
}
