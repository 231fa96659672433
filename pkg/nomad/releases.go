package nomad

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// release lists what one Nomad release changed for damper.
type release struct {
	version string
	// probe is HCL that only this and later releases parse, and probePath lists the blocks around it. A server's
	// version cannot be read instead: that request needs the agent:read policy, which exposes the server's
	// configuration.
	probePath []string
	probe     string
	// jobFields are the fields that the release added, as TYPE.FIELD of the API package. Earlier releases drop them without an error.
	jobFields []string
	// plansSystemTotal is true for the release from which the plan of a system job counts
	// every feasible node in DesiredUpdates.Place, including those that have an allocation.
	plansSystemTotal bool
}

const groupBlock, taskBlock = `group "g"`, `task "t"`

// releases is the table of differences between Nomad releases since 1.7.2, in ascending order.
var releases = []release{
	{version: "1.7.3", probePath: []string{groupBlock, "consul"}, probe: `partition = "p"`, jobFields: []string{
		"Consul.Partition", "ServiceCheck.FailuresBeforeWarning", "Vault.AllowTokenExpiration",
	}},
	{version: "1.7.7", probePath: []string{groupBlock, "service", "connect", "sidecar_service", "proxy", "upstreams"}, probe: `destination_partition = "p"`, jobFields: []string{
		"ConsulGatewayTLSConfig.SDS", "ConsulIngressService.MaxConcurrentRequests", "ConsulIngressService.MaxConnections",
		"ConsulIngressService.MaxPendingRequests", "ConsulIngressService.RequestHeaders", "ConsulIngressService.ResponseHeaders",
		"ConsulIngressService.TLS", "ConsulUpstream.DestinationPartition",
	}},
	{version: "1.8.0", probe: "ui {}", jobFields: []string{
		"ConsulProxy.TransparentProxy", "Job.UI", "SidecarTask.VolumeMounts", "Task.Schedule", "TaskArtifact.GetterInsecure",
		"TaskGroup.Disconnect", "VolumeMount.SELinuxLabel",
	}},
	{version: "1.8.1", probePath: []string{groupBlock, "service", "check"}, probe: `notes = "n"`, jobFields: []string{"ServiceCheck.Notes"}},
	{version: "1.8.2", probePath: []string{groupBlock, "network"}, probe: "cni {}", jobFields: []string{"NetworkResource.CNI"}},
	{version: "1.8.3", probePath: []string{groupBlock, taskBlock, "resources"}, probe: "secrets = 1", jobFields: []string{"Resources.SecretsMB"}},
	{version: "1.9.0", probePath: []string{groupBlock, taskBlock, "identity"}, probe: `filepath = "f"`, jobFields: []string{
		"NUMAResource.Devices", "Port.IgnoreCollision", "WorkloadIdentity.Filepath",
	}},
	{version: "1.9.2", probePath: []string{groupBlock, "service"}, probe: "weights {}", jobFields: []string{"Service.Weights", "TaskArtifact.Chown"}},
	{version: "1.10.0", probePath: []string{groupBlock, `volume "v"`}, probe: "sticky = true", jobFields: []string{"VolumeRequest.Sticky"}},
	{version: "1.10.2", probePath: []string{groupBlock, taskBlock, "template"}, probe: "once = true", jobFields: []string{"Template.Once"}},
	{version: "1.10.3", probePath: []string{groupBlock, "service"}, probe: `kind = "k"`, jobFields: []string{"Service.Kind"}},
	{version: "1.11.0", probePath: []string{groupBlock, taskBlock}, probe: `secret "s" {}`, jobFields: []string{"Task.Secrets"}, plansSystemTotal: true},
	{version: "1.11.1", probePath: []string{groupBlock, "service", "connect", "sidecar_task"}, probe: "identity {}", jobFields: []string{"SidecarTask.Identities"}},
	// An allocation that exceeds MaxRunDuration is reported as complete: see HasExceededMaxRunDuration.
	{version: "2.0.3", probePath: []string{groupBlock}, probe: `max_run_duration = "1s"`, jobFields: []string{"TaskGroup.MaxRunDuration", "WorkloadIdentity.ExtraClaims"}},
	{version: "2.0.5", probePath: []string{groupBlock, taskBlock, "template", "change_script"}, probe: "run_on_first_render = true", jobFields: []string{
		"ChangeScript.RunOnFirstRender",
	}},
}

// maxRunDurationDescription is the ClientDescription of an allocation that exceeded its group's max_run_duration.
const maxRunDurationDescription = "allocation exceeded max_run_duration"

// HasExceededMaxRunDuration reports whether Nomad killed an allocation at its group's max_run_duration, which
// is a failure. Nomad gives such an allocation the client status "complete" and marks none of its tasks as failed.
func HasExceededMaxRunDuration(allocation *api.AllocationListStub) bool {
	return allocation.ClientDescription == maxRunDurationDescription
}

func (r release) formatProbeJob() string {
	blocks := slices.Concat([]string{`job "probe"`}, r.probePath)
	return strings.Join(blocks, " {\n") + " {\n" + r.probe + strings.Repeat("\n}", len(blocks))
}

// runsAtLeast reports whether the agent runs minimum or a later release. Only a positive result is cached, so that an
// upgrade is detected.
func (c *Client) runsAtLeast(ctx context.Context, namespace string, minimum release) (bool, error) {
	if _, isCached := c.confirmedVersions.Load(minimum.version); isCached {
		return true, nil
	}
	_, err := c.sendParseRequest(ctx, namespace, minimum.formatProbeJob(), "")
	if response, ok := errors.AsType[*ResponseError](err); ok && strings.Contains(response.Message, "Unsupported ") {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	c.confirmedVersions.Store(minimum.version, true)
	return true, nil
}

// checkFieldSupport returns an error if job sets a field that the agent's release would drop.
func (c *Client) checkFieldSupport(ctx context.Context, job *api.Job) error {
	pathsByField := map[string]string{}
	collectSetFields(pathsByField, "", reflect.ValueOf(job))
	for _, requiredRelease := range slices.Backward(releases) {
		index := slices.IndexFunc(requiredRelease.jobFields, func(field string) bool { return pathsByField[field] != "" })
		if index < 0 {
			continue
		}
		isSupported, err := c.runsAtLeast(ctx, *job.Namespace, requiredRelease)
		if err != nil || isSupported {
			return err
		}
		return fmt.Errorf("job %s sets %s, which the Nomad at %s does not know; the field requires Nomad %s or later",
			*job.ID, pathsByField[requiredRelease.jobFields[index]], c.address, requiredRelease.version)
	}
	return nil
}
