package nomad

import (
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/nomad/api"
)

// LockOperation is an operation on a variable's lock, named as its query parameter.
type LockOperation string

// The lock operations. AcquireLock is idempotent for one lock ID, so it is safe to retry after a lost response.
const (
	AcquireLock LockOperation = "lock-acquire" // also writes the items
	RenewLock   LockOperation = "lock-renew"
	ReleaseLock LockOperation = "lock-release"
)

// UpdateLock performs lockOperation on variable. It returns ErrConflict if variable.Lock.ID does not
// hold the lock or cannot acquire it. The API package's lock helpers are not
// used, because they ignore contexts and continue after the lock is lost.
func (c *Client) UpdateLock(ctx context.Context, lockOperation LockOperation, variable *api.Variable) error {
	_, err := c.api.Raw().Write("/v1/var/"+variable.Path+"?"+string(lockOperation), variable, nil, newWriteOptions(ctx, variable.Namespace))
	err = c.wrapError(ctx, operation{"lock Nomad variable " + variable.Path, variable.Namespace, `"write" on variables under damper/`}, err)
	if responseErr, ok := errors.AsType[*ResponseError](err); ok && responseErr.Status == http.StatusConflict {
		return ErrConflict
	}
	if lockOperation != AcquireLock && errors.Is(err, ErrNotFound) {
		return ErrConflict
	}
	return err
}
