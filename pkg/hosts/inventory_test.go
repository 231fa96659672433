package hosts

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func sampleValues(random *rand.Rand, maxCount int, values ...string) []string {
	var sample []string
	for range random.IntN(maxCount + 1) {
		sample = append(sample, values[random.IntN(len(values))])
	}
	return sample
}

func newRandomHosts(random *rand.Rand) []Host {
	var hosts []Host
	for i := range 120 {
		hosts = append(hosts, Host{
			Name:   fmt.Sprint("w", i),
			OS:     []string{"", "debian", "deb/12"}[random.IntN(3)],
			Queues: sampleValues(random, 2, "a", "ab", "b"),
			Tags:   sampleValues(random, 2, "gpu", "gpu2", "[x]"),
			Size:   random.IntN(4) * random.IntN(20),
		})
	}
	return hosts
}

func TestInventoryFindsSameHostsAsFilter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hosts := newRandomHosts(random)
	inventory := NewInventory(hosts)
	for range 1000 {
		query := Query{
			Name:  sampleValues(random, 2, "w1", "w1*", "w?", "*7", "w[!1]2", `w\1*`, "x", ""),
			Queue: sampleValues(random, 1, "a", "a*", "*"),
			OS:    sampleValues(random, 1, "deb*", "debian", ""),
			Tag:   sampleValues(random, 2, "gpu", "gpu?", "[x]"),
		}
		if diff := cmp.Diff(query.Filter(hosts), inventory.Find(query), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("Find(%s): -expected +actual:\n%s", query, diff)
		}
	}
}

func TestSelectByKeySelectsHighestScore(t *testing.T) {
	hosts := newRandomHosts(rand.New(rand.NewPCG(3, 4)))
	for i := range 1000 {
		key := fmt.Sprint("dag/", i)
		expected := ""
		bestScore := math.Inf(-1)
		for _, host := range FilterSchedulable(hosts) {
			if score := float64(host.Size) / -math.Log(hashToUniform([]byte(host.Name+"\x00"+key))); score > bestScore {
				expected = host.Name
				bestScore = score
			}
		}
		if actual := SelectByKey(hosts, key).Name; actual != expected {
			t.Fatalf("SelectByKey(%q) = %s, expected %s", key, actual, expected)
		}
	}
}
