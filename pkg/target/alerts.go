package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/alerts"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/service"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// Size limits of the stored alert state.
const (
	maxAirflowRecordBytes = 900 << 10 // Airflow 2 limits a request to 1 MiB
	maxNomadRecordBytes   = 60 << 10  // Nomad limits a variable to 64 KiB
)

func (t *Target) addAlertTask(runtime *service.Runtime, clients clientSet, manager *alerts.Manager, selector resource.Selector) error {
	if t.state.Alerts == nil {
		return nil
	}
	config, err := t.newAlertConfig(clients, selector)
	if err != nil {
		return err
	}
	runtime.Tasks = append(runtime.Tasks, func(ctx context.Context, _ func(resource.ID)) { manager.Run(ctx, config) })
	return nil
}

// newAlertConfig stores the alert state in Airflow, or else in Nomad. A read-only target keeps it in memory.
func (t *Target) newAlertConfig(clients clientSet, selector resource.Selector) (alerts.Config, error) {
	config := alerts.Config{State: t.state, Only: selector}
	switch {
	case t.usesAirflow() || alerts.WatchesRuns(t.state, selector):
		client, err := clients.getAirflow()
		if err != nil {
			return alerts.Config{}, fmt.Errorf("poll DAG runs for `alerts`: %w", err)
		}
		config.Airflow = client
		config.Store = store.NewAirflow(client)
		config.MaxRecordBytes = maxAirflowRecordBytes
	case t.usesNomad():
		client, err := clients.getNomad()
		if err != nil {
			return alerts.Config{}, err
		}
		config.Store = newNomadRecordStore(client)
		config.MaxRecordBytes = maxNomadRecordBytes
	}
	if t.options.ReadOnly {
		config.Store = nil
	}
	return config, nil
}

// SampleAlertResult is the outcome of sending a sample alert to one receiver.
type SampleAlertResult struct {
	Name     string
	Receiver *desired.Receiver
	Err      error
}

// SendSampleAlerts concurrently sends a sample alert to each named receiver, or
// to all receivers if names is empty. It sends none if a name is not declared.
func (t *Target) SendSampleAlerts(ctx context.Context, names []string) ([]SampleAlertResult, error) {
	declaredNames := slices.Sorted(maps.Keys(t.state.Alerts))
	if len(declaredNames) == 0 {
		return nil, errors.New("the configuration declares no receiver under `alerts`")
	}
	if len(names) == 0 {
		names = declaredNames
	}
	results := make([]SampleAlertResult, len(names))
	for i, name := range names {
		receiver := t.state.Alerts[name]
		if receiver == nil {
			return nil, fmt.Errorf("`alerts` has no receiver %q%s", name, textutil.FormatSuggestion(name, declaredNames))
		}
		results[i] = SampleAlertResult{Name: name, Receiver: receiver}
	}
	var senders sync.WaitGroup
	for i, result := range results {
		senders.Go(func() {
			results[i].Err = alerts.Send(ctx, result.Receiver, alerts.NewSampleEvent(t.state.FullOwner(), result.Receiver))
		})
	}
	senders.Wait()
	return results, nil
}
