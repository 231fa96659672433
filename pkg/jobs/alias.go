package jobs

import "github.com/damper-ctl/damper/pkg/resource"

// selectAlias returns the form of the job's ID that differs from id: NAMESPACE/ID or, in defaultNamespace, ID. It may be zero.
func (k jobKey) selectAlias(id resource.ID, defaultNamespace string) resource.ID {
	switch {
	case id.Name == k.id:
		return resource.KindJob.ID(k.namespace + "/" + k.id)
	case k.namespace == defaultNamespace:
		return resource.KindJob.ID(k.id)
	}
	return resource.ID{}
}
