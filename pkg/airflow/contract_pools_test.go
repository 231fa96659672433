package airflow_test

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
)

func testPools(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	target.runSingleAndBulk(t, "pool é%?#", func(t *testing.T, names []string) {
		copyForEachName := func(pool airflow.Pool) []airflow.Pool {
			return mapSlice(names, func(name string) airflow.Pool {
				pool.Name = name
				return pool
			})
		}
		assertStored := func(description string, expected []airflow.Pool) {
			t.Helper()
			pools, err := client.ListPools(ctx)
			requireNoError(t, err)
			pools = slices.DeleteFunc(pools, func(pool airflow.Pool) bool { return !slices.Contains(names, pool.Name) })
			slices.SortFunc(pools, func(a, b airflow.Pool) int { return slices.Index(names, a.Name) - slices.Index(names, b.Name) })
			assertEqual(t, description, pools, expected)
		}

		initialPools := copyForEachName(airflow.Pool{Slots: 4, Description: "first", IncludeDeferred: true})
		requireNoError(t, client.CreatePools(ctx, initialPools)...)
		for _, err := range client.CreatePools(ctx, copyForEachName(airflow.Pool{Slots: 9})) {
			assertError(t, err, airflow.ErrExists, "exists")
		}
		assertStored("pools after create", initialPools)

		requireNoError(t, client.UpdatePoolDescriptions(ctx, copyForEachName(airflow.Pool{Description: "second"}))...)
		assertStored("pools after a description update", copyForEachName(airflow.Pool{Slots: 4, Description: "second", IncludeDeferred: true}))

		requireNoError(t, client.UpdatePools(ctx, copyForEachName(airflow.Pool{}))...)
		assertStored("pools after an update to zero values", copyForEachName(airflow.Pool{}))

		requireNoError(t, client.DeletePools(ctx, names)...)
		requireNoError(t, client.DeletePools(ctx, names)...)
		for _, err := range client.UpdatePools(ctx, initialPools) {
			assertError(t, err, airflow.ErrNotFound, "not found")
		}
		assertStored("pools after delete", nil)
	})

	for _, pool := range []airflow.Pool{{Name: "unlimited", Slots: -1}, {Name: "with/slash", Slots: 1}} {
		err := client.CreatePools(ctx, []airflow.Pool{pool})[0]
		if target.major == 2 || pool.Slots == -1 && !target.profile.RendersUnlimitedSlots {
			assertError(t, err, airflow.ErrUnsupported, "Airflow "+target.profile.Version)
			continue
		}
		actual, readErr := client.GetPool(ctx, pool.Name)
		requireNoError(t, err, readErr, client.DeletePools(ctx, []string{pool.Name})[0])
		assertEqual(t, "pool", actual, pool)
	}
}

func testDefaultPool(t *testing.T, target backend) {
	client := target.newClient(t)
	ctx := t.Context()
	requireNoError(t, client.CreatePools(ctx, []airflow.Pool{{Name: "non_default", Slots: 1}})...)
	requireNoError(t, client.UpdatePools(ctx, []airflow.Pool{
		{Name: airflow.DefaultPool, Slots: 48, IncludeDeferred: true, Description: "ignored"},
		{Name: "non_default", Slots: 2},
	})...)
	errs := client.DeletePools(ctx, []string{airflow.DefaultPool, "non_default", "nonexistent"})
	assertError(t, errs[0], airflow.ErrUnsupported, "cannot be deleted")
	actual, err := client.GetPool(ctx, airflow.DefaultPool)
	requireNoError(t, err, errs[1], errs[2])
	assertEqual(t, "default_pool", actual, airflow.Pool{Name: airflow.DefaultPool, Slots: 48, IncludeDeferred: true, Description: "Default pool"})
}
