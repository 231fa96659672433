package airflow

import (
	"context"
	"encoding/json"
	"fmt"
)

// DefaultPool always exists. It cannot be created or deleted, and its description is immutable.
const DefaultPool = "default_pool"

// UnlimitedSlots is the slot count of a pool without a limit.
const UnlimitedSlots = -1

// Pool is an Airflow pool.
type Pool struct {
	Name            string `json:"name"`
	Slots           int    `json:"slots"` // may be UnlimitedSlots
	Description     string `json:"description"`
	IncludeDeferred bool   `json:"include_deferred"`
	Team            Team   `json:"team_name,omitzero"`

	// Read-only slot counts by task state.
	Running   int `json:"running_slots,omitempty"`
	Queued    int `json:"queued_slots,omitempty"`
	Scheduled int `json:"scheduled_slots,omitempty"`
	Deferred  int `json:"deferred_slots,omitempty"`
}

// OccupiedSlots returns the slots that are unavailable to scheduled tasks.
func (p Pool) OccupiedSlots() int {
	if p.IncludeDeferred {
		return p.Running + p.Queued + p.Deferred
	}
	return p.Running + p.Queued
}

// MinPoolSlots returns the lowest slot count, other than -1, that the release supports.
func (v Version) MinPoolSlots() int {
	if v.AcceptsZeroSlots {
		return 0
	}
	return 1
}

func (p Pool) writableFields() Pool {
	return Pool{Name: p.Name, Slots: p.Slots, Description: p.Description, IncludeDeferred: p.IncludeDeferred, Team: p.Team}
}

func (p Pool) encodeBody() json.RawMessage { return marshalBody(p.writableFields()) }

var poolPaginator = paginator[Pool]{
	rowsField: "pools",
	getKey:    func(pool Pool) string { return pool.Name },
	requestPage: func(ctx context.Context, server *server, bounds pageRange) response {
		return server.dialect.listPools(ctx, bounds)
	},
	isExpensive:    true, // Airflow runs six queries to count each pool's slots
	describeCauses: describePoolFailures,
}

// ListPools returns every pool.
func (c *Client) ListPools(ctx context.Context) ([]Pool, error) {
	pools, err := poolPaginator.listAll(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("list pools: %w", c.addKnownCause(err, describePoolFailures))
	}
	return pools, nil
}

// ListReadablePools is the fallback for ListPools after ErrServer.
func (c *Client) ListReadablePools(ctx context.Context) (PartialList[Pool], error) {
	return poolPaginator.listReadable(ctx, c)
}

// GetPool returns one pool, or ErrNotFound.
func (c *Client) GetPool(ctx context.Context, name string) (Pool, error) {
	pool, err := c.fetchByName[Pool](ctx, name, Version.CheckPoolName, func(server *server) response { return server.dialect.getPool(ctx, name) })
	if err == nil && pool.Name != name {
		err = newWrongObjectError()
	}
	if err != nil {
		return Pool{}, fmt.Errorf("read pool %q: %w", name, c.addKnownCause(err, describePoolFailures))
	}
	return pool, nil
}

// CreatePools creates pools. An existing pool is not modified, and its error is ErrExists.
func (c *Client) CreatePools(ctx context.Context, pools []Pool) []error {
	return c.writeAll(ctx, actionCreate, "pools", pools, func(pool Pool) objectWrite {
		write := pool.newWrite(func(server *server) response { return server.dialect.createPool(ctx, pool) })
		write.verifyCreated = func() (bool, error) {
			live, err := c.GetPool(ctx, pool.Name)
			return live.writableFields() == pool.writableFields(), err
		}
		return write
	})
}

// UpdatePools sets the slots, description and include_deferred of existing pools.
func (c *Client) UpdatePools(ctx context.Context, pools []Pool) []error {
	return c.writeAll(ctx, actionUpdate, "pools", pools, func(pool Pool) objectWrite {
		fields := []string{"slots", "include_deferred"}
		if pool.Name != DefaultPool {
			fields = append(fields, pool.Team.appendField("description")...)
		}
		return pool.newWrite(func(server *server) response { return server.dialect.updatePool(ctx, pool, fields) })
	})
}

func (p Pool) newWrite(sendRequest requestFunc) objectWrite {
	write := objectWrite{name: p.Name, sendRequest: sendRequest, validate: func(version Version) error { return version.CheckPool(p) }}
	write.expected = responseFields{Name: &p.Name, Slots: &p.Slots}
	if p.Name != DefaultPool {
		write.expected.Description = &p.Description
		write.bulkEntity = p.encodeBody()
	}
	return write.withTeam(p.Team)
}

// UpdatePoolDescriptions sets only the descriptions and teams of pools.
func (c *Client) UpdatePoolDescriptions(ctx context.Context, pools []Pool) []error {
	return c.writeAll(ctx, actionUpdate, "pools", pools, func(pool Pool) objectWrite {
		pool = Pool{Name: pool.Name, Slots: 1, Description: pool.Description, Team: pool.Team} // update_mask excludes slots
		return objectWrite{
			name:     pool.Name,
			expected: responseFields{Name: &pool.Name, Description: &pool.Description},
			validate: func(version Version) error { return version.CheckPool(pool) },
			sendRequest: func(server *server) response {
				return server.dialect.updatePool(ctx, pool, pool.Team.appendField("description"))
			},
		}.withTeam(pool.Team)
	})
}

// DeletePools deletes pools, including pools that tasks use. A missing pool is not an error.
func (c *Client) DeletePools(ctx context.Context, names []string) []error {
	return c.writeAll(ctx, actionDelete, "pools", names, func(name string) objectWrite {
		checkName := Version.CheckPoolName
		if name == DefaultPool { // the bulk API would delete default_pool
			checkName = func(Version, string) error { return newUnsupportedError("%s cannot be deleted", DefaultPool) }
		}
		return newDeleteWrite(name, checkName, func(server *server) response { return server.dialect.deletePool(ctx, name) })
	})
}
