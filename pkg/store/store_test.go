package store_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/store/storetest"
)

func TestMemory(t *testing.T) {
	storetest.RunContractTests(t, new(store.Memory))
	storetest.RunCheckAndSetTests(t, new(store.Memory))
}

func TestAirflow(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		server.SetRole("damper", airflowtest.Admin)
		client, err := airflow.New(airflow.Config{URL: server.URL, Token: secret.New(server.IssueToken("damper"))})
		if err != nil {
			t.Fatal(err)
		}
		storetest.RunContractTests(t, store.NewAirflow(client))
	})
}
