package hosts

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

var testHosts = []Host{
	{Name: "a1", OS: "ubuntu", Queues: []string{"primary"}, Size: 16},
	{Name: "a2", OS: "ubuntu", Queues: []string{"workers", "spare"}, Tags: []string{"team/ml"}, Size: 8},
	{Name: "b1", OS: "macos", Queues: []string{"workers"}, Tags: []string{"gpu"}, Size: 8},
	{Name: "b2", Size: 0},
}

func TestFilterMatchesEveryField(t *testing.T) {
	for expected, query := range map[string]Query{
		"a1 a2 b1 b2": {},
		"a1 b1":       {Name: []string{"?1"}},
		"b1 b2":       {Name: []string{"[!a]*"}},
		"a1 a2":       {Queue: []string{"primary", "sp*"}},
		"b1":          {Queue: []string{"workers"}, OS: []string{"mac*"}},
		"a2 b1":       {Tag: []string{"*"}},
		"":            {Name: []string{"a"}},
	} {
		var names []string
		for _, host := range query.Filter(testHosts) {
			names = append(names, host.Name)
		}
		if actual := strings.Join(names, " "); actual != expected {
			t.Errorf("%s matches %q, expected %q", query, actual, expected)
		}
	}
}

const keyCount = 10000

func TestSelectByKeyIsProportionalToSize(t *testing.T) {
	keyCountByHost := map[string]float64{}
	for key := range keyCount {
		keyCountByHost[SelectByKey(testHosts, fmt.Sprint(key)).Name]++
	}
	for _, host := range testHosts {
		expected := keyCount * float64(host.Size) / 32
		if math.Abs(keyCountByHost[host.Name]-expected) > expected/20 {
			t.Errorf("%s has %v keys, expected about %v", host.Name, keyCountByHost[host.Name], expected)
		}
	}
}

func TestAddingHostMovesKeysOnlyToThatHost(t *testing.T) {
	extendedHosts := append(slices.Clone(testHosts), Host{Name: "c1", Size: 8})
	slices.Reverse(extendedHosts)
	for key := range keyCount {
		oldHost := SelectByKey(testHosts, fmt.Sprint(key))
		newHost := SelectByKey(extendedHosts, fmt.Sprint(key))
		if newHost.Name != oldHost.Name && newHost.Name != "c1" {
			t.Fatalf("key %d moved from %s to %s", key, oldHost.Name, newHost.Name)
		}
	}
}

func TestSelectByKeyIsStableAcrossReleases(t *testing.T) {
	var selectedNames []string
	for key := range 12 {
		selectedNames = append(selectedNames, SelectByKey(testHosts, fmt.Sprint("dag/", key)).Name)
	}
	const expected = "a1 a2 a1 a1 a2 b1 b1 a2 a2 a1 b1 b1"
	if actual := strings.Join(selectedNames, " "); actual != expected {
		t.Errorf("selected %s, expected %s", actual, expected)
	}
}

func TestSelectByKeyFallsBackToDrainedHosts(t *testing.T) {
	if actual := SelectByKey(testHosts[3:], "key").Name; actual != "b2" {
		t.Errorf("selected %q, expected b2", actual)
	}
}
