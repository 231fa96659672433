package applylock

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/transport"
)

// newInMemoryRegister opens no connection, so that it works on the clock of synctest.
func newInMemoryRegister(t *testing.T, server *airflowtest.Server, owner string) Register {
	config := server.Config()
	config.Network = transport.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		inbound := httptest.NewRequest(request.Method, request.URL.String(), request.Body)
		inbound.Header = request.Header
		recorder := httptest.NewRecorder()
		server.ServeHTTP(recorder, inbound)
		response := recorder.Result()
		response.Request = request
		return response, nil
	})
	client, err := airflow.New(config)
	requireNoError(t, err)
	return NewAirflowRegister(client, owner)
}

func TestOneContenderWinsEachSwap(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		var previous string
		for round := range 5 {
			var winnerCount atomic.Int32
			var contenders sync.WaitGroup
			for index := range 6 {
				register := newInMemoryRegister(t, server, "data/prod")
				contenders.Go(func() {
					err := register.CompareAndSwap(t.Context(), previous, fmt.Sprint(round, "-", index))
					if err == nil {
						winnerCount.Add(1)
					} else if !errors.Is(err, ErrConflict) {
						t.Error(err)
					}
				})
			}
			contenders.Wait()
			if count := winnerCount.Load(); count != 1 {
				t.Fatalf("round %d has %d winners, expected 1", round, count)
			}
			var err error
			previous, err = newInMemoryRegister(t, server, "data/prod").Read(t.Context())
			requireNoError(t, err)
		}
	})
}

func TestOwnersHaveSeparateLocks(t *testing.T) {
	server := airflowtest.New(t, 3)
	for _, owner := range []string{"data", "data/prod", "-"} {
		requireNoError(t, newInMemoryRegister(t, server, owner).CompareAndSwap(t.Context(), "", "lease"))
	}
}

func TestKillDuringTakeoverDelaysAtMostTheLimit(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		synctest.Test(t, func(t *testing.T) {
			register := newInMemoryRegister(t, server, "data")
			name := register.(*poolRegister).name
			server.SetPools(airflowtest.Pool{Name: name, Description: "first"}, airflowtest.Pool{Name: name + ".takeover", Description: "second"})
			startedAt := time.Now()
			_, release := acquireLock(t, register, "third")
			if delay := time.Since(startedAt); delay > maxTakeoverDelay {
				t.Errorf("delay = %s, expected at most %s", delay, maxTakeoverDelay)
			}
			release()
			if pools := server.Pools(); len(pools) != 1 {
				t.Errorf("pools = %v, expected only default_pool", pools)
			}
		})
	})
}
