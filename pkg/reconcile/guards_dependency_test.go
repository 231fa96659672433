package reconcile

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/resource"
)

func TestRestrictionAndDependencyGuards(t *testing.T) {
	forceAll := resource.Selector{resource.KindVariable.ID("*")}
	restrict := func(in *guardInput, replacement string) {
		in.object.Restriction = &Restriction{Reason: "impossible", Replacement: replacement}
	}
	addDependency := func(in *guardInput, waitReason string) {
		dependency := ObjectState{ID: resource.KindRole.ID("new"), Desired: &Declaration{}, WaitReason: waitReason}
		in.addObjects(dependency)
		in.object.MissingDependencies = []resource.ID{dependency.ID}
	}
	addDependent := func(in *guardInput, dependent ObjectState) {
		*in.object = newOrphan("subject")
		in.addObjects(dependent)
		in.object.Dependents = []resource.ID{dependent.ID}
	}
	for _, test := range []struct {
		name, expectedGuard string
		setUp               func(*guardInput)
	}{
		{"replacement without force", "restriction", func(in *guardInput) { restrict(in, "replaces it") }},
		{"forced replacement", "", func(in *guardInput) {
			restrict(in, "replaces it")
			in.options.Force = forceAll
		}},
		{"force without a replacement", "restriction", func(in *guardInput) {
			restrict(in, "")
			in.options.Force = forceAll
		}},
		{"restriction of a kept object", "", func(in *guardInput) {
			restrict(in, "")
			in.object.Desired.Keep = true
		}},
		{"dependency that is created", "", func(in *guardInput) { addDependency(in, "") }},
		{"dependency that waits", "missing dependency", func(in *guardInput) { addDependency(in, "not yet") }},
		{"dependency that is not selected", "missing dependency", func(in *guardInput) {
			addDependency(in, "")
			in.options.Only = forceAll
		}},
		{"dependent that is updated", "", func(in *guardInput) { addDependent(in, newDriftedVariable("dependent")) }},
		{"dependent that is deleted", "", func(in *guardInput) { addDependent(in, newOrphan("dependent")) }},
		{"dependent that is not owned", "dependents", func(in *guardInput) {
			addDependent(in, ObjectState{ID: resource.KindUser.ID("dependent"), Exists: true})
		}},
		{"dependent that is not selected", "dependents", func(in *guardInput) {
			addDependent(in, newOrphan("dependent"))
			in.options.Only = resource.Selector{in.object.ID}
		}},
	} {
		input := newGuardInput(newDriftedVariable("subject"))
		test.setUp(input)
		if actual := input.computeChange().BlockedBy; actual != test.expectedGuard {
			t.Errorf("%s: blocked by %q, expected %q", test.name, actual, test.expectedGuard)
		}
	}
}
