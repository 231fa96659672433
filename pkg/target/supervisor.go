package target

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

// connectSupervisor connects to a supervisord, unless Options.AllowedSSHHosts excludes its host.
func (t *Target) connectSupervisor(ctx context.Context, config supervisor.Config) (*supervisor.Client, error) {
	if config.SSH != nil {
		host, _, _ := net.SplitHostPort(config.SSH.Address) // cannot fail: the address was joined from a host and a port
		if !isSSHHostAllowed(t.options.AllowedSSHHosts, host) {
			return nil, fmt.Errorf("--ssh-host does not allow connecting to %s", host)
		}
	}
	config.ReadOnly = t.options.ReadOnly
	return supervisor.Connect(ctx, config)
}

func isSSHHostAllowed(allowedGlobs []string, host string) bool {
	return len(allowedGlobs) == 0 || slices.ContainsFunc(allowedGlobs, func(glob string) bool {
		return glob != "none" && resource.MatchGlob(strings.ToLower(glob), strings.ToLower(host))
	})
}
