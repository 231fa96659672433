package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/resource"
)

func TestAddClaimDropsReplacedClaims(t *testing.T) {
	for name, test := range map[string]struct {
		selectors           []string
		expectedGenerations []uint64
	}{
		"all objects":                   {[]string{"", ""}, []uint64{2}},
		"all objects after a selection": {[]string{"", "pool/*", ""}, []uint64{3}},
		"the same selection":            {[]string{"", "pool/*", "dag/*", "pool/*"}, []uint64{1, 3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			var record ApplyRecord
			for _, selector := range test.selectors {
				record.addClaim(Claim{Generation: record.Generation + 1, Only: strings.Fields(selector)})
			}
			var actual []uint64
			for _, claim := range record.Claims {
				actual = append(actual, claim.Generation)
			}
			if !slices.Equal(actual, test.expectedGenerations) {
				t.Errorf("generations = %v, expected %v", actual, test.expectedGenerations)
			}
		})
	}
}

func TestClaimLimitDropsOldestSelection(t *testing.T) {
	const addedCount = 100
	for name, test := range map[string]struct {
		firstOnly               []string
		expectedFirstGeneration uint64
	}{
		"after a claim on all objects": {nil, 1},
		"without one":                  {[]string{"dag/*"}, addedCount + 2 - maxClaimCount},
	} {
		t.Run(name, func(t *testing.T) {
			var record ApplyRecord
			record.addClaim(Claim{Generation: 1, Only: test.firstOnly})
			for index := range addedCount {
				record.addClaim(Claim{Generation: record.Generation + 1, Only: []string{fmt.Sprint("pool/", index)}})
			}
			if len(record.Claims) != maxClaimCount || record.Claims[0].Generation != test.expectedFirstGeneration {
				t.Errorf("%d claims from generation %d, expected %d from %d", len(record.Claims), record.Claims[0].Generation, maxClaimCount, test.expectedFirstGeneration)
			}
		})
	}
}

func TestClaimHasOnlySelectedDeclarations(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: data, variables: {a: 1, b: 2, c: 3}}", "create b", Options{Only: resource.Selector{resource.KindVariable.ID("b")}})
	record, err := server.GetRecord(t.Context(), RecordKey{Owner: "data"})
	if err != nil || len(record.Claims) != 1 || len(record.Claims[0].Declarations) != declarationDigestBytes {
		t.Errorf("claims = %+v, error = %v, expected one claim with one declaration", record.Claims, err)
	}
}

func TestServiceLimitDropsLowestGeneration(t *testing.T) {
	var record ApplyRecord
	for generation := range uint64(maxServiceCount + 1) {
		record.registerService(fmt.Sprint("pool/", generation), ServiceRegistration{Generation: generation})
	}
	record.registerService("pool/5", ServiceRegistration{Generation: 100})
	if _, hasFirst := record.Services["pool/0"]; hasFirst || len(record.Services) != maxServiceCount {
		t.Errorf("services = %v, expected the last %d", record.Services, maxServiceCount)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	type historySize struct{ applies, repairs, changes int }
	for name, test := range map[string]struct {
		added    historySize // changes is for each entry
		expected historySize
	}{
		"below the limits":                {historySize{3, 2, 1}, historySize{3, 2, 5}},
		"many applies":                    {historySize{300, 0, 1}, historySize{maxHistoryApplies, 0, maxHistoryApplies}},
		"repairs do not displace applies": {historySize{2, 300, 1}, historySize{2, maxHistoryRepairs, 2 + maxHistoryRepairs}},
		"one large apply":                 {historySize{1, 0, 5000}, historySize{1, 0, maxHistoryChangesPerEntry}},
		"many large applies":              {historySize{30, 0, 640}, historySize{30, 0, maxHistoryChanges}},
	} {
		t.Run(name, func(t *testing.T) {
			var record ApplyRecord
			entryCount := test.added.applies + test.added.repairs
			for index := range entryCount {
				record.addHistory(HistoryEntry{Generation: uint64(index + 1), IsRepair: index >= test.added.applies, Changes: make([]HistoryChange, test.added.changes)})
			}
			var actual historySize
			for _, entry := range record.History {
				actual.changes += len(entry.Changes)
				if entry.IsRepair {
					actual.repairs++
				} else {
					actual.applies++
				}
				if entry.ChangeCount != test.added.changes {
					t.Fatalf("ChangeCount = %d, expected %d", entry.ChangeCount, test.added.changes)
				}
			}
			newest := record.History[len(record.History)-1]
			if actual != test.expected || newest.Generation != uint64(entryCount) || len(newest.Changes) == 0 {
				t.Errorf("size = %+v, expected %+v; the newest entry has generation %d and %d changes", actual, test.expected, newest.Generation, len(newest.Changes))
			}
		})
	}
}
