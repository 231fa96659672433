//go:build live

package nomad_test

import (
	"slices"
	"strings"
)

// minimalJob places no allocation.
const minimalJob = `{"TaskGroups": [{"Name": "g", "Count": 0, "Tasks": [{"Name": "t", "Driver": "docker", "Config": {"image": "a"}}]}]}`

const portsAndVolumesPatch = `{"TaskGroups": [{
	"Networks": [{"Mode": "bridge", "DynamicPorts": [{"Label": "http"}, {"Label": "other"}]}],
	"Volumes": {"data": {"Name": "data", "Type": "host", "Source": "a"}, "other": {"Name": "other", "Type": "host", "Source": "b"}}}]}`

// jobPatches holds the patches that a block requires in other parts of the job, by the block's path.
var jobPatches = map[string]string{
	"Periodic":                                `{"Type": "batch"}`,
	"ParameterizedJob":                        `{"Type": "batch"}`,
	"TaskGroups.Services.Connect.Gateway":     `{"TaskGroups": [{"Networks": [{"DynamicPorts": [{"Label": "http", "HostNetwork": "wan"}]}], "Services": [{"Connect": {"SidecarService": null}}]}]}`,
	"TaskGroups.Tasks.Templates.ChangeScript": `{"TaskGroups": [{"Tasks": [{"Templates": [{"ChangeMode": "script"}]}]}]}`,
	"TaskGroups.Volumes.MountOptions":         `{"TaskGroups": [{"Volumes": {"data": {"Name": "data", "Type": "csi", "Source": "a", "AccessMode": "single-node-writer", "AttachmentMode": "file-system"}}}]}`,
	"TaskGroups.Services":                     portsAndVolumesPatch,
	"TaskGroups.Tasks":                        portsAndVolumesPatch,
	// A periodic job can have a count without an allocation.
	"TaskGroups.Scaling": `{"Type": "batch", "Periodic": {"SpecType": "cron", "Spec": "0 0 29 2 *"}, "TaskGroups": [{"Count": 1}]}`,
}

// sampleBlocks has a valid block, by TYPE.FIELD or by type. The default is an empty block.
var sampleBlocks = map[string]string{
	"Action":                        `{"Name": "a", "Command": "c"}`,
	"Affinity":                      `{"LTarget": "${meta.a}", "RTarget": "b", "Operand": "=", "Weight": 10}`,
	"ChangeScript":                  `{"Command": "c"}`,
	"CheckRestart":                  `{"Limit": 1}`,
	"CNIConfig":                     `{"Args": {"a": "b"}}`,
	"Constraint":                    `{"LTarget": "${meta.a}", "RTarget": "b", "Operand": "="}`,
	"ConsulConnect":                 `{"SidecarService": {}}`,
	"ConsulExposeConfig":            `{"Paths": [{"Path": "/b", "Protocol": "http", "LocalPathPort": 81, "ListenerPort": "other"}]}`,
	"ConsulExposePath":              `{"Path": "/a", "Protocol": "http", "LocalPathPort": 80, "ListenerPort": "http"}`,
	"ConsulGateway":                 `{"Proxy": {}, "Mesh": {}}`,
	"ConsulGatewayBindAddress":      `{"Address": "127.0.0.1", "Port": 80}`,
	"ConsulMeshGateway":             `{"Mode": "local"}`,
	"ConsulUpstream":                `{"DestinationName": "a", "LocalBindPort": 80}`,
	"CSIMountOptions":               `{"FSType": "ext4"}`,
	"DisconnectStrategy":            `{"Reconcile": "keep_original"}`,
	"DispatchPayloadConfig":         `{"File": "a"}`,
	"DNSConfig":                     `{"Servers": ["127.0.0.1"]}`,
	"EphemeralDisk":                 `{"SizeMB": 200}`,
	"JobUIConfig":                   `{"Description": "a"}`,
	"JobUILink":                     `{"Label": "a", "URL": "https://example.com"}`,
	"LogConfig":                     `{"MaxFiles": 3}`,
	"MigrateStrategy":               `{"MaxParallel": 3}`,
	"NetworkResource":               `{"Mode": "bridge"}`,
	"NetworkResource.DynamicPorts":  `{"Label": "a"}`,
	"NetworkResource.ReservedPorts": `{"Label": "a", "Value": 8080}`,
	"Resources.Networks":            `{"MBits": 1}`,
	"NUMAResource":                  `{"Affinity": "none"}`,
	"PeriodicConfig":                `{"SpecType": "cron", "Spec": "0 0 29 2 *"}`,
	"RequestedDevice":               `{"Name": "gpu"}`,
	"ReschedulePolicy":              `{"Attempts": 1, "Interval": 36000000000000, "Unlimited": false}`,
	"Resources":                     `{"MemoryMB": 20}`,
	"RestartPolicy":                 `{"Attempts": 1}`,
	"ScalingPolicy":                 `{"Min": 0, "Max": 5, "Enabled": false}`,
	"Secret":                        `{"Name": "a", "Provider": "nomad", "Path": "a"}`,
	"Service":                       `{"Name": "a", "PortLabel": "http"}`,
	"ServiceCheck":                  `{"Name": "a", "Type": "http", "Path": "/a", "Method": "POST", "Interval": 60000000000, "Timeout": 1000000000}`,
	"ServiceWeights":                `{"Passing": 5, "Warning": 5}`,
	"SidecarTask":                   `{"User": "a"}`,
	"Spread":                        `{"Attribute": "${meta.a}"}`,
	"SpreadTarget":                  `{"Value": "a", "Percent": 10}`,
	"TaskArtifact":                  `{"GetterSource": "https://example.com/a"}`,
	"TaskCSIPluginConfig":           `{"ID": "a", "Type": "node"}`,
	"TaskLifecycle":                 `{"Hook": "prestart"}`,
	"Template":                      `{"EmbeddedTmpl": "a", "DestPath": "local/a"}`,
	"UpdateStrategy":                `{"MaxParallel": 3, "Canary": 1}`,
	"VolumeMount":                   `{"Volume": "data", "Destination": "/a"}`,
	"VolumeRequest":                 `{"Name": "data", "Type": "host", "Source": "a"}`,
	"WaitConfig":                    `{"Min": 1000000000, "Max": 60000000000}`,
	"Task.Identity":                 `{"Name": "default", "Env": true}`,
	"WorkloadIdentity":              `{"Name": "a", "Audience": ["a"], "File": true, "TTL": 3600000000000}`,
}

// sampleValuesByType has the JSON values that are tried for a field, in order.
var sampleValuesByType = map[string][]string{
	"bool":                    {"true", "false"},
	"int":                     {"2", "30", "400"},
	"int8":                    {"2"},
	"int64":                   {"1", "7"},
	"uint8":                   {"2"},
	"uint16":                  {"2"},
	"uint32":                  {"2"},
	"uint64":                  {"2"},
	"time.Duration":           {"7000000000", "420000000000", "72000000000000"},
	"string":                  {`"other"`},
	"[]string":                {`["other"]`},
	"[]uint8":                 {`"AQI="`},
	"[]uint16":                {`[80]`},
	"map[string]string":       {`{"other": "b"}`},
	"map[string][]string":     {`{"other": ["b"]}`},
	"map[string]interface {}": {`{"other": "b"}`},
}

// sampleValues replaces sampleValuesByType for the fields that accept only certain values.
var sampleValues = map[string][]string{
	"Affinity.Operand":                            {`"!="`},
	"Affinity.LTarget":                            {`"${meta.b}"`},
	"Constraint.Operand":                          {`"!="`},
	"Constraint.LTarget":                          {`"${meta.b}"`},
	"ConsulGatewayProxy.EnvoyDNSDiscoveryType":    {`"STRICT_DNS"`},
	"ConsulMeshGateway.Mode":                      {`"remote"`},
	"ConsulTransparentProxy.ExcludeOutboundCIDRs": {`["127.0.0.0/8"]`},
	"ConsulTransparentProxy.ExcludeUIDs":          {`["2"]`},
	"ConsulTransparentProxy.UID":                  {`"2"`},
	"DisconnectStrategy.Reconcile":                {`"keep_replacement"`},
	"ConsulTransparentProxy.ExcludeInboundPorts":  {`["80"]`},
	"Job.NodePool":                                {`"all"`},
	"ServiceCheck.TaskName":                       {`"t"`},
	"MigrateStrategy.HealthCheck":                 {`"task_states"`},
	"NetworkResource.Mode":                        {`"host"`},
	"ParameterizedJobConfig.Payload":              {`"required"`},
	"PeriodicConfig.Spec":                         {`"1 0 29 2 *"`},
	"PeriodicConfig.TimeZone":                     {`"Europe/Berlin"`},
	"ReschedulePolicy.DelayFunction":              {`"constant"`},
	"RestartPolicy.Mode":                          {`"delay"`},
	"Secret.Provider":                             {`"other"`},
	"Service.AddressMode":                         {`"host"`},
	"Service.Kind":                                {`"api-gateway"`},
	"Service.OnUpdate":                            {`"ignore"`},
	"Service.Provider":                            {`"nomad"`},
	"ServiceCheck.AddressMode":                    {`"host"`},
	"ServiceCheck.InitialStatus":                  {`"passing"`},
	"ServiceCheck.OnUpdate":                       {`"ignore"`},
	"ServiceCheck.Type":                           {`"tcp"`},
	"Task.Kind":                                   {`"other:a"`},
	"TaskArtifact.GetterMode":                     {`"file"`},
	"TaskCSIPluginConfig.Type":                    {`"controller"`},
	"TaskLifecycle.Hook":                          {`"poststart"`},
	"Template.ChangeMode":                         {`"noop"`},
	"Template.Perms":                              {`"600"`},
	"UpdateStrategy.HealthCheck":                  {`"task_states"`},
	"Vault.ChangeMode":                            {`"noop"`},
	"VolumeMount.PropagationMode":                 {`"host-to-task"`},
	"VolumeMount.SELinuxLabel":                    {`"z"`},
	"VolumeRequest.AccessMode":                    {`"single-node-writer"`},
	"VolumeRequest.AttachmentMode":                {`"file-system"`},
	"WorkloadIdentity.ChangeMode":                 {`"restart"`},
}

// skippedPaths are the blocks that are not visited.
var skippedPaths = []string{
	// Nomad rejects this block.
	"TaskGroups.Tasks.Services.Connect",
	// Nomad compares these blocks with the same code as those of a task.
	"TaskGroups.Services.Connect.SidecarTask.Resources.Devices", "TaskGroups.Services.Connect.SidecarTask.Resources.Networks",
}

// skippedFields are not changed, and neither are the fields below them.
var skippedFields = []string{
	// These fields identify the job.
	"Job.ID", "Job.Namespace", "Job.Region",
	// The server sets these fields.
	"Job.CreateIndex", "Job.JobModifyIndex", "Job.ModifyIndex", "Job.NomadTokenID", "Job.Stable", "Job.Status", "Job.StatusDescription",
	"Job.SubmitTime", "Job.Version", "Job.VersionTag",
	// Changing this field would start an allocation. TestConverge covers the field.
	"TaskGroup.Count",
	// These fields require Consul, Vault or Nomad Enterprise, which the lab does not have.
	"Consul.Cluster", "ConsulGateway.Ingress", "ConsulGateway.Terminating", "Job.Multiregion", "Service.Cluster", "Task.Schedule", "Task.Vault",
}

// isSkippedChange reports whether a field of the block at path is not changed.
func isSkippedChange(path []string, fieldName string) bool {
	// damper converts a dynamic port that has a value to a static port, as Nomad's HCL parser does.
	isDynamicPortValue := fieldName == "Port.Value" && slices.Contains(path, "DynamicPorts")
	// Nomad's plan reports an expose block without paths as edited even if it is unchanged.
	emptiesExposeBlock := strings.HasPrefix(fieldName, "ConsulExposeConfig.")
	return slices.Contains(skippedFields, fieldName) || isDynamicPortValue || emptiesExposeBlock
}

// unsweptFields are the fields for which the lab's Nomad rejects or ignores every sample.
var unsweptFields = []string{
	// The lab's Nomad release does not support these fields, so damper rejects them.
	"ChangeScript.RunOnFirstRender", "TaskGroup.MaxRunDuration", "WorkloadIdentity.ExtraClaims",
	// Nomad does not store these fields.
	"CSIMountOptions.ExtraKeysHCL", "ConsulGatewayBindAddress.Name", "Job.ConsulNamespace", "Job.DispatchIdempotencyToken", "Job.Dispatched",
	"Job.ParentID", "Job.Payload", "LogConfig.Enabled", "NetworkResource.Device", "Resources.DiskMB", "ScalingPolicy.CreateIndex", "ScalingPolicy.ID",
	"ScalingPolicy.ModifyIndex", "ScalingPolicy.Namespace", "ScalingPolicy.Target", "ServiceCheck.Advertise", "TaskGroup.MaxClientDisconnect",
	"TaskGroup.PreventRescheduleOnLost", "TaskGroup.StopAfterClientDisconnect", "VolumeRequest.ExtraKeysHCL",
	// See isSkippedChange.
	"ConsulExposeConfig.Path", "ConsulExposeConfig.Paths",
	// Nomad allows no update of these fields.
	"Job.ParameterizedJob", "Job.Periodic", "Job.Type",
	// These fields can change only together with another field.
	"ConsulConnect.Gateway", "ConsulConnect.Native", "ConsulConnect.SidecarService", "ConsulGateway.Mesh", "ConsulGateway.Proxy", "Job.TaskGroups",
	"PeriodicConfig.SpecType", "PeriodicConfig.Specs", "ReschedulePolicy.Unlimited", "Secret.Env", "Service.CheckRestart", "ServiceCheck.Expose",
	"TaskGroup.Tasks", "VolumeRequest.MountOptions",
}
