package airflow

import "context"

// UpdatePoolSlots sets only the slots of pools. Airflow 3.2 validates the other fields too, so they must be the live values.
func (c *Client) UpdatePoolSlots(ctx context.Context, pools []Pool) []error {
	return c.writeAll(ctx, actionUpdate, "pools", pools, func(pool Pool) objectWrite {
		return objectWrite{
			name:        pool.Name,
			expected:    responseFields{Name: &pool.Name, Slots: &pool.Slots},
			validate:    func(version Version) error { return version.CheckPool(pool) },
			sendRequest: func(server *server) response { return server.dialect.updatePool(ctx, pool, []string{"slots"}) },
		}
	})
}
