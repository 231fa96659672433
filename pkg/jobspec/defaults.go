package jobspec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// applyHCLDefaults applies the defaults that Nomad's HCL parser sets and its JSON API does not.
func applyHCLDefaults(target reflect.Value) {
	switch object := target.Addr().Interface().(type) {
	case *api.Constraint:
		object.Operand = cmp.Or(object.Operand, "=")
	case *api.Affinity:
		object.Operand = cmp.Or(object.Operand, "=")
	case *api.NetworkResource:
		object.DynamicPorts = slices.DeleteFunc(object.DynamicPorts, func(port api.Port) bool {
			if port.Value > 0 {
				object.ReservedPorts = append(object.ReservedPorts, port)
			}
			return port.Value > 0
		})
	case *api.TaskGroup:
		for name, volume := range object.Volumes {
			volume.Name = cmp.Or(volume.Name, name)
		}
	case *api.Job:
		clearServerFields(object)
	}
}

// CloneJob returns a deep copy of job, with driver configuration in the types of decoded JSON.
func CloneJob(job *api.Job) *api.Job {
	clone := &api.Job{}
	data, _ := json.Marshal(job) // marshalling a job cannot fail
	_ = json.Unmarshal(data, clone)
	return clone
}

// Canonicalize returns a copy of job with the defaults that a Nomad agent applies.
func Canonicalize(job *api.Job) *api.Job {
	clone := CloneJob(job)
	clone.Canonicalize()
	return clone
}

// clearServerFields removes the fields that the server sets. A spec saved from `nomad job inspect` contains them.
func clearServerFields(job *api.Job) {
	job.Status = nil
	job.StatusDescription = nil
	job.Stable = nil
	job.Version = nil
	job.VersionTag = nil
	job.NomadTokenID = nil
	job.SubmitTime = nil
	job.CreateIndex = nil
	job.ModifyIndex = nil
	job.JobModifyIndex = nil
}
