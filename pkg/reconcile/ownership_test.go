package reconcile

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/damper-ctl/damper/pkg/resource"
)

func TestConfigChangeIsDistinguishedFromDrift(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("variables: {a: 1, b: 1, c: 1}", "create a, create b, create c")
	server.editValue("a", "manual edit")
	server.expectStates(server.dryRun("variables: {a: 1, b: 2, c: 1}"), "a due update drift, b due update files, c in_sync")
	server.applyAndExpect("variables: {a: 1, b: 2, c: 1}", "update a, update b")
	server.applyAndExpect("variables: {a: 1, b: 2, c: 1}", "")
}

func TestAdoptionKeepsTheDescription(t *testing.T) {
	server := newFakeServer(t)
	server.variables["a"] = storedVariable{"1", "typed by someone"}
	if report := server.applyAndExpect("variables: {a: 1}", "mark a"); !report.Changes[0].Adopt {
		t.Error("the adoption is not reported")
	}
	if report := server.applyAndExpect("{owner: us, variables: {a: 1}}", "mark a"); !report.Changes[0].Adopt {
		t.Error("the adoption from no owner is not reported")
	}
	if actual := server.variables["a"].description; !strings.HasPrefix(actual, "typed by someone [damper v2 owner=us file=main.yaml ") || strings.Count(actual, "[") != 1 {
		t.Errorf("the description is %q", actual)
	}
	server.applyAndExpect(`{owner: us, variables: {a: {value: 1, description: ""}}}`, "update a")
	if actual := server.variables["a"].description; !strings.HasPrefix(actual, "[damper") {
		t.Errorf("the description is %q", actual)
	}
}

func TestObjectOfAnotherOwnerIsAConflict(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: them, variables: {a: 1}}", "create a")
	server.expectStates(server.applyAndExpect("{owner: us, variables: {a: 2, b: 1}}", "create b"), "a conflict, b in_sync create")
	server.expectStates(server.applyAndExpect("variables: {a: 2}", ""), "a conflict")
	server.applyAndExpect("{owner: us, variables: {a: 2, b: 1}}", "update a", Options{TakeOver: true})
}

func TestLaterMarkerFormatIsNeverWritten(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: us, variables: {a: 1, b: 1}}", "create a, create b")
	server.variables["a"] = storedVariable{"1", strings.Replace(server.variables["a"].description, "v2", "v3", 1)}
	server.expectStates(server.applyAndExpect("{owner: us, variables: {a: 2, b: 1}}", "", Options{TakeOver: true}), "a conflict, b in_sync")
	server.applyAndExpect("{owner: us, prune: true, variables: {b: 1}}", "")
}

func TestServiceDoesNotRevertNewerConfig(t *testing.T) {
	server := newFakeServer(t)
	const older = "{owner: us, prune: true, variables: {a: 1, same: 1}}"
	service := Options{IsService: true}
	server.applyAndExpect(older, "create a, create same", service)
	server.applyAndExpect("{owner: us, variables: {a: 2, same: 1, added: 1}}", "update a, create added")
	server.editValue("same", "manual edit")
	server.expectStates(server.applyAndExpect(older, "update same", service), "a superseded files, added superseded, same in_sync update drift")
	server.applyAndExpect(older+" # a comment", "", service)
	server.applyAndExpect(strings.Replace(older, "a: 1", "a: 3", 1), "update a, delete added", service)
}

// Markers outlive the release that wrote them, so every later release must parse this text.
func TestMarkerFormatVersion1(t *testing.T) {
	server := newFakeServer(t)
	server.env["PW"] = "hunter2"
	server.variables["password"] = storedVariable{"hunter2", "Text [damper v1 owner=data%20team file=main.yaml rev=mye3pzoz spec=f4a4d5891e60 text=e86f75 secret=8bb9.c761c969b1b53c4e check=43051749]"}
	server.expectStates(server.dryRun(`{owner: data team, variables: {password: {value: "${env:PW}", description: Text}}}`, withKey("k")), "password in_sync resend")
}

func TestMarkerRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := resource.KindPool.ID(rapid.String().Draw(t, "name"))
		text := rapid.OneOf(rapid.String(), rapid.Just("[damper v1 broken"), rapid.Just("ends in a space ")).Draw(t, "text")
		marker := &Marker{Version: legacyMarkerVersion, Owner: rapid.String().Draw(t, "owner"), File: rapid.String().Draw(t, "file"), RevisedAt: time.UnixMilli(5), SpecFingerprint: "ab"}
		joined := appendMarker(id, text, marker)
		if remainder, actual := SplitMarker(id, joined); remainder != text || actual == nil || *actual != *marker {
			t.Fatalf("%q reads back as %q and %+v", joined, remainder, actual)
		}
		if remainder, actual := SplitMarker(id, joined+" appended"); remainder != text+" appended" || actual == nil {
			t.Fatalf("with text after it, %q reads back as %q and %+v", joined, remainder, actual)
		}
		if remainder, copied := SplitMarker(resource.KindPool.ID(id.Name+"_copy"), joined); remainder != text || copied != nil {
			t.Fatalf("a copy of %q reads as %q and %+v", joined, remainder, copied)
		}
	})
}

func TestOwnerIsTrimmedAndCaseSensitive(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: data, variables: {a: 1}}", "create a")
	server.expectStates(server.applyAndExpect("{owner: ' data ', variables: {a: 1}}", ""), "a in_sync")
	if actual := server.dryRun("{owner: Data, variables: {a: 1}}").Changes[0].Reason; actual != "owned by data, but the configuration names Data; --take-over transfers ownership" {
		t.Error(actual)
	}
}
