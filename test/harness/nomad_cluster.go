package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// clusterConfig marks a node as down about 15 s after its last heartbeat. Load can therefore mark
// a live node as down until its next heartbeat, and a test must wait for the state that it expects.
const clusterConfig = `
server {
  heartbeat_grace        = "10s"
  min_heartbeat_ttl      = "2s"
  failover_heartbeat_ttl = "20s"
}
`

// NomadCluster is a dedicated Nomad cluster on loopback. Each agent has its own lab.
type NomadCluster struct {
	Servers []*NomadAgent
	Clients []*NomadAgent
}

// StartNomadCluster starts the agents, and waits until every client has registered. They are killed when the test ends.
func StartNomadCluster(tb testing.TB, serverCount, clientCount int) *NomadCluster {
	tb.Helper()
	cluster := &NomadCluster{}
	serverFlags := []string{"-server", fmt.Sprint("-bootstrap-expect=", serverCount)}
	for i := range serverCount {
		server := startClusterAgent(tb, fmt.Sprint("server", i), serverFlags...)
		serverFlags = append(serverFlags, "-join="+server.readAddress("nomad-serf"))
		cluster.Servers = append(cluster.Servers, server)
	}
	client := cluster.Servers[0].Client
	// A client that registers before the keyring is ready retries after up to 30 s.
	WaitUntil(tb, "Nomad's keyring", func() bool {
		_, _, err := client.Variables().Create(&api.Variable{Path: "keyring-probe", Items: api.VariableItems{"key": "value"}}, nil)
		return err == nil
	})
	for i := range clientCount {
		// A client learns the addresses of the other servers from its first heartbeat.
		agent := startClusterAgent(tb, fmt.Sprint("client", i), "-client", "-servers="+cluster.Servers[0].readAddress("nomad-rpc"))
		cluster.Clients = append(cluster.Clients, agent)
	}
	WaitUntil(tb, "Nomad's clients to be ready", func() bool {
		nodes, _, _ := client.Nodes().List(nil)
		return len(slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return node.Status != api.NodeStatusReady })) == clientCount
	})
	return cluster
}

func startClusterAgent(tb testing.TB, name string, flags ...string) *NomadAgent {
	tb.Helper()
	dir := tb.TempDir()
	n := &NomadAgent{lab: lab{tb, filepath.Join(dir, name)}}
	tb.Cleanup(n.Destroy)
	n.logOnFailure("nomad")
	n.runLab([]string{
		"DAMPER_LAB_TOOLS=" + filepath.Join(getSharedLab(tb).dir, "tools"),
		"DAMPER_LAB_NOMAD_CONFIG=" + writeFile(tb, filepath.Join(dir, "cluster.hcl"), clusterConfig),
	}, append([]string{"nomad-agent", "-node=" + name}, flags...)...)
	n.createClient("http")
	return n
}

// Destroy kills a dedicated agent and its tasks, and deletes its data, as the loss of its machine would.
func (n *NomadAgent) Destroy() {
	n.tb.Helper()
	n.runLab(nil, "down")
}

// FindLeader waits until the servers have a leader, and returns it and the other servers.
func (c *NomadCluster) FindLeader() (leader *NomadAgent, followers []*NomadAgent) {
	tb := c.Servers[0].tb
	tb.Helper()
	leaderIndex := -1
	WaitUntil(tb, "a Nomad leader", func() bool {
		leaderIndex = slices.IndexFunc(c.Servers, func(server *NomadAgent) bool {
			self, err := server.Client.Agent().Self()
			return err == nil && self.Stats["nomad"]["leader"] == "true"
		})
		return leaderIndex >= 0
	})
	return c.Servers[leaderIndex], slices.Delete(slices.Clone(c.Servers), leaderIndex, leaderIndex+1)
}
