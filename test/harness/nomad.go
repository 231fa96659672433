package harness

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// NomadAgent is a real Nomad agent with the raw_exec driver. Outside a [NomadCluster], it is both server and client.
type NomadAgent struct {
	URL    string
	Client *api.Client // has all permissions

	// Only [StartSecureNomad] sets these fields: a management token, and the paths of PEM files.
	Token, CACert, ClientCert, ClientKey string

	lab
}

var nomadLock serverLock

// AcquireNomad returns an empty Nomad, starting it if necessary. It is emptied again when the test ends.
func AcquireNomad(tb testing.TB) *NomadAgent {
	tb.Helper()
	n := &NomadAgent{lab: getSharedLab(tb)}
	n.createClient("http")
	if nomadLock.acquire(tb) {
		n.Reset()
		tb.Cleanup(n.Reset)
	}
	return n
}

func (n *NomadAgent) createClient(scheme string) {
	n.tb.Helper()
	n.URL = scheme + "://" + n.readAddress("nomad")
	var err error
	n.Client, err = api.NewClient(&api.Config{
		Address:   n.URL,
		TLSConfig: &api.TLSConfig{CACert: n.CACert, ClientCert: n.ClientCert, ClientKey: n.ClientKey},
	})
	requireNoError(n.tb, "create a Nomad client", err)
	n.tb.Cleanup(n.Client.Close) // idle connections count towards Nomad's limit
}

// Env returns the environment variables that connect damper or the Nomad CLI to this agent.
func (n *NomadAgent) Env() []string {
	env := []string{"NOMAD_ADDR=" + n.URL}
	if n.Token != "" {
		env = append(env, "NOMAD_TOKEN="+n.Token, "NOMAD_CACERT="+n.CACert,
			"NOMAD_CLIENT_CERT="+n.ClientCert, "NOMAD_CLIENT_KEY="+n.ClientKey)
	}
	return env
}

// Stop stops the agent. Its data is retained, and its tasks keep running.
func (n *NomadAgent) Stop() {
	n.tb.Helper()
	n.runLab(nil, "stop", "nomad")
}

// Start starts the agent, if it is not running, and waits until its node has registered.
func (n *NomadAgent) Start() {
	n.tb.Helper()
	n.runLab(nil, "up", "nomad")
}

// Restart stops and starts the agent.
func (n *NomadAgent) Restart() {
	n.tb.Helper()
	n.runLab(nil, "restart", "nomad")
}

// Reset leaves the agent running, with no jobs or variables and only the default namespace.
func (n *NomadAgent) Reset() {
	n.tb.Helper()
	n.Start()
	n.removeJobs()
	n.removeVariables()
	namespaces, _, err := n.Client.Namespaces().List(nil)
	requireNoError(n.tb, "list namespaces", err)
	for _, namespace := range namespaces {
		if namespace.Name != api.DefaultNamespace {
			_, err := n.Client.Namespaces().Delete(namespace.Name, nil)
			requireNoError(n.tb, "delete a namespace", err)
		}
	}
}

func newAllNamespacesQuery() *api.QueryOptions {
	return &api.QueryOptions{Namespace: api.AllNamespacesNamespace}
}

// removeJobs purges jobs only when the scheduler is idle: a purge during an evaluation can crash Nomad 1.11, and
// crash it again at every start.
func (n *NomadAgent) removeJobs() {
	n.tb.Helper()
	var jobs []*api.JobListStub
	WaitUntil(n.tb, "Nomad's jobs to stop", func() bool {
		var err error
		jobs, _, err = n.Client.Jobs().List(newAllNamespacesQuery())
		requireNoError(n.tb, "list jobs", err)
		areAllStopped := true
		for _, job := range jobs {
			if !job.Stop {
				n.deregisterJob(job, false)
				areAllStopped = false // list again: the job may have launched a child job
			}
		}
		return areAllStopped && n.isIdle()
	})
	for _, job := range jobs {
		n.deregisterJob(job, true)
	}
	WaitUntil(n.tb, "Nomad's evaluations to end", n.isIdle)
}

func (n *NomadAgent) deregisterJob(job *api.JobListStub, purge bool) {
	n.tb.Helper()
	options := &api.DeregisterOptions{Purge: purge, NoShutdownDelay: true}
	_, _, err := n.Client.Jobs().DeregisterOpts(job.ID, options, &api.WriteOptions{Namespace: job.Namespace})
	requireNoError(n.tb, "stop job "+job.ID, err)
}

// isIdle reports whether no evaluation is pending and no allocation is pending or running.
func (n *NomadAgent) isIdle() bool {
	n.tb.Helper()
	evaluations, _, err := n.Client.Evaluations().List(newAllNamespacesQuery())
	requireNoError(n.tb, "list evaluations", err)
	allocations, _, err := n.Client.Allocations().List(newAllNamespacesQuery())
	requireNoError(n.tb, "list allocations", err)
	return !slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool {
		return e.Status == api.EvalStatusPending && e.WaitUntil.IsZero() // a delayed evaluation can be due in hours
	}) && !slices.ContainsFunc(allocations, func(a *api.AllocationListStub) bool {
		return a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusRunning
	})
}

func (n *NomadAgent) removeVariables() {
	n.tb.Helper()
	variables, _, err := n.Client.Variables().List(newAllNamespacesQuery())
	requireNoError(n.tb, "list variables", err)
	for _, variable := range variables {
		options := &api.WriteOptions{Namespace: variable.Namespace}
		if variable.Lock != nil {
			lockedVariable := &api.Variable{Namespace: variable.Namespace, Path: variable.Path, Lock: variable.Lock}
			// The lock may have expired since the listing. If the lock is still held, the delete reports the error.
			_, _, _ = n.Client.Variables().ReleaseLock(lockedVariable, options)
		}
		_, err := n.Client.Variables().Delete(variable.Path, options)
		requireNoError(n.tb, "delete variable "+variable.Path, err)
	}
}
