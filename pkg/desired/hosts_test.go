package desired_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestHostsAndPortsDeclarePools(t *testing.T) {
	state := mustLoadYAML(t, `
drift: keep
host_defaults: {size: 4}
hosts:
  a:
  b: 0
  c: {size: 16, ports: {dashboard: 8080}, pool: {name: big, description: Ours, include_deferred: true}}
  d: {ports: [8080, 8793], pool: small}`)
	var actual []string
	for _, name := range slices.Sorted(maps.Keys(state.Pools)) {
		pool := state.Pools[name]
		actual = append(actual, fmt.Sprintln(pool.Name, pool.Slots, pool.IncludeDeferred, pool.Drift, state.MarkerFileName(pool.Origin), *pool.Description))
	}
	const expected = `a 4 false keep s.yaml Balancer pool for host(a)
b 0 false keep s.yaml Balancer pool for host(b)
big 16 true keep s.yaml Ours
d-8080 1 true keep s.yaml Balancer pool for host(d) port(8080)
d-8793 1 true keep s.yaml Balancer pool for host(d) port(8793)
dashboard 1 true keep s.yaml Balancer pool for host(c) port(8080)
small 4 false keep s.yaml Balancer pool for host(d)
`
	if strings.Join(actual, "") != expected {
		t.Errorf("pools:\n%s\nexpected:\n%s", strings.Join(actual, ""), expected)
	}
}

func TestHostConnectionIsAddedIfEnabledOrUsed(t *testing.T) {
	t.Setenv("HOME", "/home/ops")
	state := mustLoadYAML(t, `
host_defaults: {username: ops, password: hunter2, known_hosts: ~/known}
hosts:
  enabled: {connection: true, address: "::1", ssh_port: 2222, key_file: /keys/id}
  needed: {username: other}
  unused: {key_file: keys/id}
dags: {d: {tasks: {t: {ssh: ls, host: needed}}}}`)
	if names := slices.Sorted(maps.Keys(state.Connections)); !slices.Equal(names, []string{"ssh_enabled", "ssh_needed"}) {
		t.Fatalf("connections = %v, expected ssh_enabled and ssh_needed", names)
	}
	enabledConnection := state.Connections["ssh_enabled"]
	neededConnection := state.Connections["ssh_needed"]
	unusedHost := state.Hosts["unused"]
	actual := fmt.Sprintln(enabledConnection.Type, enabledConnection.Host, enabledConnection.Port, enabledConnection.Login, enabledConnection.Password, enabledConnection.Password.Reveal(), enabledConnection.StoredExtra.Text,
		neededConnection.Host, neededConnection.Port, neededConnection.Login, unusedHost.KeyFile.LocalPath(), unusedHost.KnownHosts.LocalPath(), *unusedHost.Size)
	if actual != `ssh ::1 2222 ops (secret) hunter2 {"no_host_key_check":false,"key_file":"/keys/id"} needed 22 other keys/id /home/ops/known 8`+"\n" {
		t.Errorf("unexpected connection and host settings: %s", actual)
	}
}

func TestInvalidHostsAreRejected(t *testing.T) {
	assertSingleErrors(t, map[string]string{
		"{pools: {a: 1}, hosts: {a: 2}}":                                   "1:25: host a would create the pool `a`, which is already declared by `pools` at s.yaml:1:10",
		"hosts: {a: {pool: b}, b: 1}":                                      "already declared by host a",
		"hosts: {a: {ports: {ui: 80}}, b: {ports: {ui: 80}}}":              "port 80 of b would create the pool `ui`, which is already declared by port 80 of a",
		"hosts: {a: {ports: {x: 80, y: 80}}}":                              "port 80 is declared twice",
		"hosts: {a: {ports: [65536]}}":                                     "between 1 and 65535",
		"hosts: {a: {ports: {ui: }}}":                                      "between 1 and 65535",
		"hosts: {a: {ssh_port: 0}}":                                        "between 1 and 65535",
		"hosts: {default_pool: 1}":                                         "needs a pool of its own",
		"hosts: {a: -1}":                                                   "the size must be between 0",
		"hosts: {a b: 1}":                                                  "a host name may contain only",
		"hosts: {a: {address: 'ops@a:22'}}":                                "set the user and the port in `username` and `ssh_port`",
		"hosts: {a: {queue: x}}":                                           "did you mean `queues`?",
		"hosts: {a: {connection: true, key_file: id}}":                     "must be an absolute path",
		"{hosts: {a: {connection: yes}}, connections: {ssh_a: {type: x}}}": "would create the connection `ssh_a`",
	})
}
