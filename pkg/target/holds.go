package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/applyrecord"
	"github.com/damper-ctl/damper/pkg/audit"
	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

// HoldResult is the outcome of CreateHold.
type HoldResult struct {
	// Hold is the hold as stored. Its author defaults to the Airflow account, or else the actor.
	Hold reconcile.Hold
	// Stored has one entry for each server that stored the hold.
	Stored []StoredHold
	// IsObjectAbsent is true if the hold has a literal ID or a tag, and the server has no such object, as after a typo.
	IsObjectAbsent bool
}

// StoredHold describes a hold on one server.
type StoredHold struct {
	// Location describes the server, as in "Airflow at URL".
	Location string
	Writes   holds.CreateResult
}

// CreateHold stores hold on each server that stores holds of its ID. If one
// server fails, the result still lists the servers that stored the hold.
func (t *Target) CreateHold(ctx context.Context, hold reconcile.Hold) (HoldResult, error) {
	var result HoldResult
	clients := t.newClientSet(clientOptions{})
	servers, err := t.selectHoldServers(clients, hold.ID)
	if err != nil {
		return result, err
	}
	if hold.Drain && !matchesDAGs(hold.ID) {
		return result, fmt.Errorf("--drain is for DAGs, as in 'dag/*'; %s matches no DAG", hold.ID)
	}
	if err := holds.ValidateSlots(hold.ID, hold.Slots); err != nil {
		return result, err
	}
	if hold.Pause && !matchesDAGs(hold.ID) {
		return result, fmt.Errorf("--pause is for DAGs, as in 'dag/*'; %s matches no DAG", hold.ID)
	}
	if hold.By == "" && servers[0].airflow != nil {
		hold.By, _ = servers[0].airflow.GetAccount(ctx) // it is only a label, and Create reports a failed login
	}
	hold.By = cmp.Or(hold.By, t.options.Actor)
	result.Hold = hold
	for _, server := range servers {
		writes, err := server.holds.Create(ctx, hold)
		if err != nil {
			return result, err
		}
		result.Stored = append(result.Stored, StoredHold{Location: server.location, Writes: writes})
	}
	result.IsObjectAbsent = t.isObjectAbsent(ctx, clients, hold.ID)
	return result, nil
}

// ReleaseResult is the outcome of ReleaseHolds on one server.
type ReleaseResult struct {
	// Location describes the server, as in "Airflow at URL".
	Location string
	Holds    holds.ReleaseResult
	// Pauses is set if no hold matched on any server, so that manual pauses were released instead.
	Pauses *holds.PauseReleaseResult
	Err    error
}

// ReleaseHolds releases the holds that match id on each server that stores such holds. A failure on one server does not
// prevent the release on the other. onLockWait, which may be nil, is called if it must wait for the apply of holder.
func (t *Target) ReleaseHolds(ctx context.Context, id resource.ID, onLockWait func(holder string)) ([]ReleaseResult, error) {
	servers, err := t.selectHoldServers(t.newClientSet(clientOptions{}), id)
	if err != nil {
		return nil, err
	}
	results := make([]ReleaseResult, len(servers))
	for i, server := range servers {
		server.holds.OnLockWait = onLockWait
		// Only the configuration determines whether a frozen DAG is to be resumed. Without one, a service decides.
		preferService := server.airflow != nil && matchesDAGs(id) && !t.hasConfiguration && hasService(ctx, server.airflow)
		results[i].Location = server.location
		results[i].Holds, results[i].Err = server.holds.Release(ctx, t.state, id, preferService)
	}
	mayHaveMatched := slices.ContainsFunc(results, func(result ReleaseResult) bool {
		return result.Err != nil || len(result.Holds.Released)+len(result.Holds.Remaining) > 0
	})
	if !mayHaveMatched && servers[0].airflow != nil && matchesDAGs(id) {
		pauses, err := servers[0].holds.ReleaseManualPauses(ctx, t.state, id)
		results[0].Pauses = &pauses
		results[0].Err = err
	}
	return results, nil
}

// hasService reports whether a service has ever run against an Airflow. After an error it assumes none.
func hasService(ctx context.Context, client *airflow.Client) bool {
	records, _ := applyrecord.NewAirflow(client, "").ListAll(ctx)
	return slices.ContainsFunc(slices.Collect(maps.Values(records)), func(record reconcile.ApplyRecord) bool { return len(record.Services) > 0 })
}

// holdServer is a server that stores holds.
type holdServer struct {
	holds    *holds.Store
	location string
	airflow  *airflow.Client // nil for Nomad
}

// selectHoldServers returns Nomad for a kind that Nomad stores, and Airflow for
// any other kind. For a glob that matches kinds of both, it returns those that are configured.
func (t *Target) selectHoldServers(clients clientSet, id resource.ID) ([]holdServer, error) {
	isNomadKind := id.Kind.Info().Server == resource.ServerNomad
	isNomadConfigured := t.countDeclaredOn(resource.ServerNomad) > 0 || t.hasNomadAddress()
	useNomad := isNomadKind || isNomadConfigured && matchesServer(resource.Selector{id}, resource.ServerNomad)
	// Without Airflow, Nomad also stores the holds of programs and files.
	useNomad = useNomad || isNomadConfigured && !t.hasAirflowAddress() && id.Kind.Info().Server != resource.ServerAirflow
	useAirflow := !isNomadKind && (!useNomad || t.hasAirflowAddress())

	var servers []holdServer
	if useAirflow {
		client, err := clients.getAirflow()
		if err != nil {
			return nil, err
		}
		servers = append(servers, holdServer{
			holds:    t.newAirflowHoldStore(client, store.NewAirflow(client)),
			location: "Airflow at " + client.URL(),
			airflow:  client,
		})
	}
	if useNomad {
		client, err := clients.getNomad()
		if err != nil {
			return nil, err
		}
		servers = append(servers, holdServer{
			holds:    holds.NewNomadStore(newNomadRecordStore(client), t.hasAirflowAddress()),
			location: fmt.Sprintf("Nomad at %s, namespace %s", client.Address(), client.Namespace()),
		})
	}
	return servers, nil
}

// isObjectAbsent returns false for a glob, for a kind that neither Airflow nor Nomad stores, and if the read fails.
func (t *Target) isObjectAbsent(ctx context.Context, clients clientSet, id resource.ID) bool {
	if id.SelectsByTag() {
		client, err := clients.getAirflow()
		return err == nil && isTagUnused(ctx, client, id)
	}
	if resource.IsGlob(id.String()) {
		return false
	}
	switch id.Kind.Info().Server {
	case resource.ServerAirflow:
		client, err := clients.getAirflow()
		return err == nil && t.newAirflowKinds(client)[id.Kind].isAbsent(ctx, id.Name)
	case resource.ServerNomad:
		client, err := clients.getNomad()
		return err == nil && !t.state.MayDeclare(id) && isJobAbsent(ctx, client, id.Name)
	}
	return false
}

// isTagUnused reports whether Airflow lists no DAG that id selects.
func isTagUnused(ctx context.Context, client *airflow.Client, id resource.ID) bool {
	dags, err := client.ListDAGs(ctx)
	return err == nil && !slices.ContainsFunc(dags, func(dag airflow.DAG) bool { return resource.MatchDAGPattern(id.Name, dag.ID, dag.Tags) })
}

// isJobAbsent reports whether Nomad returns ErrNotFound for name, which is JOB or NAMESPACE/JOB.
func isJobAbsent(ctx context.Context, client *nomad.Client, name string) bool {
	namespace, jobID, isQualified := strings.Cut(name, "/")
	if !isQualified {
		namespace = client.Namespace()
		jobID = name
	}
	_, err := client.GetJob(ctx, namespace, jobID)
	return errors.Is(err, nomad.ErrNotFound)
}

func matchesDAGs(id resource.ID) bool { return resource.Selector{id}.MatchesKind(resource.KindDAG) }

func (t *Target) newAirflowHoldStore(client *airflow.Client, records store.Store) *holds.Store {
	return holds.NewAirflowStore(holds.AirflowConfig{
		Client:        client,
		Records:       records,
		ApplyRecords:  applyrecord.NewAirflow(client, t.options.Actor),
		PauseReleases: newPauseReleases(client),
		PauseLog:      audit.PauseLog{Client: client},
	})
}

func newPauseReleases(client *airflow.Client) *holds.PauseReleases {
	return holds.NewPauseReleases(store.NewAirflow(client), audit.NewEventClock(client))
}
