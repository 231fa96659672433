package reconcile

import (
	"errors"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

func newPlainValues(text string) []secret.Text { return []secret.Text{secret.Plain(text)} }

func (in *guardInput) addEntry(id resource.ID, entry LastApplied) {
	if in.observed.Records == nil {
		in.observed.Records = map[resource.Server]ApplyRecord{}
		in.observed.RecordServers = map[resource.Kind]resource.Server{}
	}
	record := in.observed.Records[resource.ServerAirflow]
	record.Set(id, &entry)
	in.observed.Records[resource.ServerAirflow] = record
	in.observed.RecordServers[id.Kind] = resource.ServerAirflow
}

// recordAsKept makes object one that was last applied with `drift: keep` and the value "declared".
func (in *guardInput) recordAsKept(object *ObjectState, liveValue []secret.Text) {
	value := newPlainValues("declared")
	object.LiveValue = liveValue
	object.Marker.SpecFingerprint = computeSpecFingerprint(value, nil)
	in.addEntry(object.ID, LastApplied{Marker: object.Marker.Format(object.ID), Value: newValueFingerprint(object.ID, value, FingerprintKey{})})
}

// addAdvancedVariable adds the kept variable "source", which a task has written, and which is no longer declared.
func (in *guardInput) addAdvancedVariable() *ObjectState {
	in.addObjects(newOrphan("source"))
	source := &in.observed.Snapshots[len(in.observed.Snapshots)-1].Objects[0]
	in.recordAsKept(source, newPlainValues("advanced"))
	return source
}

func (in *guardInput) force(name string) {
	in.options.Force = resource.Selector{in.object.ID.Kind.ID(name)}
}

func (in *guardInput) editDeclaredValue() {
	in.object.Desired.Spec = newPlainValues("new")
	in.object.Fields[0].Desired = PlainValue("new")
}

func newAbsentKeptVariable(name string) ObjectState {
	return ObjectState{
		ID: resource.KindVariable.ID(name), Desired: &Declaration{Keep: true, Spec: newPlainValues("declared")},
		Fields: []Field{{Name: "value", Desired: PlainValue("declared")}},
	}
}

func TestGuardDataLoss(t *testing.T) {
	advance := func(in *guardInput) { in.recordAsKept(in.object, newPlainValues("advanced")) }
	withPassword := func(managedFields string) func(*guardInput) {
		return func(in *guardInput) {
			in.object.StoredData = []StoredData{{Field: "password"}}
			in.object.Marker.ManagedFields = managedFields
		}
	}
	withFormat1 := func(liveIsLastApplied bool) func(*guardInput) {
		return func(in *guardInput) {
			in.object.Marker.Version = legacyMarkerVersion
			in.object.LiveIsLastApplied = liveIsLastApplied
		}
	}
	runGuardTests(t, "data loss", newOrphan, []guardTest{
		{"not kept", func(in *guardInput) { in.object.LiveValue = newPlainValues("edited") }, ""},
		{"kept with the last applied value", func(in *guardInput) { in.recordAsKept(in.object, newPlainValues("declared")) }, ""},
		{"kept with another value", advance, StateFailed},
		{"kept with a hidden value", func(in *guardInput) { in.recordAsKept(in.object, nil) }, StateFailed},
		{"undeclared password", withPassword("extra"), StateFailed},
		{"declared password", withPassword("extra/password"), ""},
		{"format 1 with the last applied value", withFormat1(true), ""},
		{"format 1 with another value", withFormat1(false), StateFailed},
		{"format 1 recorded as not kept", func(in *guardInput) {
			withFormat1(false)(in)
			in.addEntry(in.object.ID, LastApplied{})
		}, ""},
		{"protect: true", func(in *guardInput) { in.object.Marker.Protection = ProtectionOn }, StateFailed},
		{"protect: true with --force", func(in *guardInput) {
			in.object.Marker.Protection = ProtectionOn
			in.force("subject")
		}, ""},
		{"protect: false", func(in *guardInput) {
			advance(in)
			in.object.Marker.Protection = ProtectionOff
		}, ""},
		{"--force", func(in *guardInput) {
			advance(in)
			in.force("sub*")
		}, ""},
		{"--force for another object, --take-over and --allow-deletes", func(in *guardInput) {
			advance(in)
			in.force("other")
			in.options.TakeOver = true
			in.options.AllowDeletes = 5
		}, StateFailed},
	})
}

// whileUnstable returns a setUp for the first pass of a service over an edited configuration.
func whileUnstable(setUp func(*guardInput)) func(*guardInput) {
	return func(in *guardInput) {
		in.options.ConfigUnstable = true
		in.options.ConfigEdited = true
		setUp(in)
	}
}

func TestGuardUnstableConfig(t *testing.T) {
	editKeptValue := func(in *guardInput) {
		in.recordAsKept(in.object, newPlainValues("edited"))
		in.object.Desired.Keep = true
		in.editDeclaredValue()
	}
	runGuardTests(t, "unstable configuration", newDriftedVariable, []guardTest{
		{"drift", whileUnstable(func(*guardInput) {}), ""},
		{"edit of a value that is not kept", whileUnstable((*guardInput).editDeclaredValue), ""},
		{"edit of a kept value", whileUnstable(editKeptValue), StatePending},
		{"edit of a kept value in a stable configuration", editKeptValue, ""},
		{"missing `drift: keep`", whileUnstable(func(in *guardInput) { in.recordAsKept(in.object, newPlainValues("edited")) }), StatePending},
		{"missing `drift: keep` and truncated value", whileUnstable(func(in *guardInput) {
			in.recordAsKept(in.object, newPlainValues("declared"))
			in.editDeclaredValue()
		}), StatePending},
		{"adoption that overwrites", whileUnstable(func(in *guardInput) { in.object.Marker = nil }), StatePending},
		{"adoption that overwrites a hidden value", whileUnstable(func(in *guardInput) {
			in.object.Marker = nil
			in.object.Fields[0].Hidden = true
		}), StatePending},
		{"adoption of a kept value", whileUnstable(func(in *guardInput) {
			in.object.Marker = nil
			in.object.Desired.Keep = true
		}), StatePending},
		{"adoption of an equal value", whileUnstable(func(in *guardInput) {
			in.object.Marker = nil
			in.object.Fields[0].Live = PlainValue("declared")
		}), ""},
		{"adoption at startup", whileUnstable(func(in *guardInput) {
			in.object.Marker = nil
			in.options.ConfigEdited = false
		}), ""},
		{"erased marker of a converged object", whileUnstable(func(in *guardInput) {
			in.object.Marker = nil
			in.options.Previous = &Report{Changes: []Change{{ID: in.object.ID, State: StateInSync}}}
		}), ""},
	})
	withEntry := func(keep bool) func(*guardInput) {
		return whileUnstable(func(in *guardInput) {
			in.addEntry(in.object.ID, LastApplied{SpecFingerprint: in.object.Desired.SpecFingerprint(), Keep: keep})
		})
	}
	runGuardTests(t, "unstable configuration", newPausedDAG, []guardTest{
		{"DAG that was not kept", withEntry(false), ""},
		{"DAG that was kept", withEntry(true), StatePending},
	})
}

func TestGuardRenameSource(t *testing.T) {
	withSource := func(setUp func(*guardInput, *ObjectState)) func(*guardInput) {
		return func(in *guardInput) {
			in.object.Desired.RenamedFrom = "source"
			setUp(in, in.addAdvancedVariable())
		}
	}
	runGuardTests(t, "rename source", newAbsentKeptVariable, []guardTest{
		{"absent source", func(in *guardInput) { in.object.Desired.RenamedFrom = "source" }, ""},
		{"own source", withSource(func(*guardInput, *ObjectState) {}), ""},
		{"another owner", withSource(func(_ *guardInput, source *ObjectState) { source.Marker.Owner = "them" }), StateConflict},
		{"another owner with --take-over", withSource(func(in *guardInput, source *ObjectState) {
			source.Marker.Owner = "them"
			in.options.TakeOver = true
		}), ""},
		{"later marker format", withSource(func(_ *guardInput, source *ObjectState) { source.Marker.Version++ }), StateConflict},
		{"held source", withSource(func(in *guardInput, _ *ObjectState) { in.addHold("source", testTime.Add(time.Hour)) }), StateHeld},
		{"hidden value", withSource(func(_ *guardInput, source *ObjectState) { source.CopyErr = errors.New("masked") }), StateFailed},
		{"hidden value with --force", withSource(func(in *guardInput, source *ObjectState) {
			source.CopyErr = errors.New("masked")
			in.force("source")
		}), ""},
		{"unstable with the same declaration", whileUnstable(withSource(func(*guardInput, *ObjectState) {})), ""},
		{"unstable with another value", whileUnstable(withSource(func(in *guardInput, _ *ObjectState) { in.editDeclaredValue() })), StatePending},
		{"unstable without `drift: keep`", whileUnstable(withSource(func(in *guardInput, _ *ObjectState) { in.object.Desired.Keep = false })), StatePending},
		{"unstable with an unmanaged source", whileUnstable(func(in *guardInput) {
			in.object.Desired.RenamedFrom = "source"
			in.addObjects(ObjectState{ID: resource.KindVariable.ID("source"), Exists: true})
		}), StatePending},
	})
}

func TestGuardSuspectedRename(t *testing.T) {
	withRemoved := func(setUp func(*guardInput, *ObjectState)) func(*guardInput) {
		return func(in *guardInput) { setUp(in, in.addAdvancedVariable()) }
	}
	editValue := withRemoved(func(in *guardInput, _ *ObjectState) { in.editDeclaredValue() })
	runGuardTests(t, suspectedRenameGuard, newAbsentKeptVariable, []guardTest{
		{"nothing removed", func(*guardInput) {}, ""},
		{"equal declaration", withRemoved(func(*guardInput, *ObjectState) {}), StateFailed},
		{"equal declaration without prune", withRemoved(func(in *guardInput, _ *ObjectState) { in.state.Prune = false }), StateFailed},
		{"another declaration", editValue, ""},
		{"not kept", withRemoved(func(in *guardInput, _ *ObjectState) { in.object.Desired.Keep = false }), ""},
		{"nothing to lose", withRemoved(func(_ *guardInput, source *ObjectState) { source.LiveValue = newPlainValues("declared") }), ""},
		{"protect: false", withRemoved(func(_ *guardInput, source *ObjectState) { source.Marker.Protection = ProtectionOff }), ""},
		{"unloaded file", withRemoved(func(in *guardInput, source *ObjectState) { in.observed.MaybeDeclared = NewScope(source.ID) }), ""},
		{"--force for the source", withRemoved(func(in *guardInput, _ *ObjectState) { in.force("source") }), ""},
		{"--force for the target", withRemoved(func(in *guardInput, _ *ObjectState) { in.force("subject") }), ""},
		{"unstable with another declaration", whileUnstable(editValue), StatePending},
		{"unstable with nothing removed", whileUnstable(func(*guardInput) {}), ""},
		{"refused by an earlier full pass", func(in *guardInput) {
			in.observed.Scope = NewScope(in.object.ID)
			in.options.Previous = &Report{Changes: []Change{{ID: in.object.ID, State: StateFailed, Reason: "not created", BlockedBy: suspectedRenameGuard}}}
		}, StateFailed},
	})
}

func TestGuardEnvironmentConflict(t *testing.T) {
	inStaging := func(setUp func(*guardInput, *ObjectState)) func(*guardInput) {
		return func(in *guardInput) {
			in.state.Env = "staging"
			in.state.EnvironmentNames = []string{"prod", "staging"}
			if in.object.Marker != nil {
				in.object.Marker.Owner = "us/staging"
			}
			other := &in.observed.Snapshots[0].Objects[1]
			other.Marker.Owner = "us/staging"
			setUp(in, other)
		}
	}
	recordInProd := func(in *guardInput, other *ObjectState) {
		other.Marker = nil
		var record ApplyRecord
		record.Set(other.ID, &LastApplied{})
		in.observed.RecordServers = map[resource.Kind]resource.Server{other.ID.Kind: resource.ServerAirflow}
		in.observed.OtherEnvironments = map[resource.Server]map[string]ApplyRecord{resource.ServerAirflow: {"prod": record}}
	}
	tests := []guardTest{
		{"same environment", inStaging(func(*guardInput, *ObjectState) {}), ""},
		{"marker of another environment", inStaging(func(_ *guardInput, other *ObjectState) { other.Marker.Owner = "us/prod" }), StateConflict},
		{"marker of another owner", inStaging(func(_ *guardInput, other *ObjectState) { other.Marker.Owner = "them/prod" }), ""},
		{"--take-over", inStaging(func(in *guardInput, other *ObjectState) {
			other.Marker.Owner = "us/prod"
			in.options.TakeOver = true
		}), ""},
		{"entry of another environment", inStaging(recordInProd), StateConflict},
		{"entry of another environment with the same value", inStaging(func(in *guardInput, other *ObjectState) {
			recordInProd(in, other)
			other.Fields[0].Live = PlainValue("declared")
		}), ""},
	}
	runGuardTests(t, "environment conflict", newDriftedVariable, tests)
	runGuardTests(t, "environment conflict", newOrphan, tests)
}
