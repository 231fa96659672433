package hosts

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
)

// Inventory is an indexed list of hosts. A query takes time proportional to the candidates of its most selective
// field, and its result is cached. It is safe for concurrent use.
type Inventory struct {
	hosts                   []Host
	names, queues, os, tags attributeIndex

	mu              sync.Mutex // guards the fields below
	matchesByQuery  map[string][]Host
	cachedHostCount int
}

// maxCachedHostCount limits the memory of the cache if many distinct queries each match many hosts.
const maxCachedHostCount = 200_000

// attributeIndex lists each value of an attribute of each host, sorted by value.
type attributeIndex []indexEntry

type indexEntry struct {
	value     string
	hostIndex int
}

// NewInventory indexes hosts.
func NewInventory(hosts []Host) *Inventory {
	return &Inventory{
		hosts:          hosts,
		names:          newAttributeIndex(hosts, func(host Host) []string { return []string{host.Name} }),
		queues:         newAttributeIndex(hosts, func(host Host) []string { return host.Queues }),
		os:             newAttributeIndex(hosts, func(host Host) []string { return []string{host.OS} }),
		tags:           newAttributeIndex(hosts, func(host Host) []string { return host.Tags }),
		matchesByQuery: map[string][]Host{},
	}
}

func newAttributeIndex(hosts []Host, listValues func(Host) []string) attributeIndex {
	var index attributeIndex
	for hostIndex, host := range hosts {
		for _, value := range listValues(host) {
			index = append(index, indexEntry{value: value, hostIndex: hostIndex})
		}
	}
	slices.SortFunc(index, func(a, b indexEntry) int { return cmp.Compare(a.value, b.value) })
	return index
}

// findCandidates returns the entries that start with the literal prefix of glob, or that equal a glob without wildcards.
func (index attributeIndex) findCandidates(glob string) attributeIndex {
	prefix := glob
	isCandidate := func(value string) bool { return value == glob }
	if wildcardIndex := strings.IndexAny(glob, `*?[\`); wildcardIndex >= 0 {
		prefix = glob[:wildcardIndex]
		isCandidate = func(value string) bool { return strings.HasPrefix(value, prefix) }
	}
	tail := index[sort.Search(len(index), func(i int) bool { return index[i].value >= prefix }):]
	return tail[:sort.Search(len(tail), func(i int) bool { return !isCandidate(tail[i].value) })]
}

// Find returns the hosts that query matches, in the inventory's order. The caller must not modify the result. The receiver may be nil.
func (inv *Inventory) Find(query Query) []Host {
	if inv == nil {
		return nil
	}
	cacheKey := fmt.Sprintf("%q", [][]string{query.Name, query.Queue, query.OS, query.Tag})
	inv.mu.Lock()
	defer inv.mu.Unlock()
	matches, isCached := inv.matchesByQuery[cacheKey]
	if isCached {
		return matches
	}
	candidates := inv.listCandidates(query)
	matches = query.Filter(candidates)
	if inv.cachedHostCount+len(candidates) > maxCachedHostCount {
		clear(inv.matchesByQuery)
		inv.cachedHostCount = 0
	}
	inv.matchesByQuery[cacheKey] = matches
	inv.cachedHostCount += len(candidates)
	return matches
}

// listCandidates returns a superset of the hosts that query matches, from the index with the fewest candidates.
func (inv *Inventory) listCandidates(query Query) []Host {
	var bestRanges []attributeIndex
	bestCount := len(inv.hosts)
	globsByIndex := map[*attributeIndex][]string{&inv.names: query.Name, &inv.queues: query.Queue, &inv.os: query.OS, &inv.tags: query.Tag}
	for index, globs := range globsByIndex {
		ranges := make([]attributeIndex, len(globs))
		entryCount := 0
		for i, glob := range globs {
			ranges[i] = index.findCandidates(glob)
			entryCount += len(ranges[i])
		}
		if len(globs) > 0 && entryCount < bestCount {
			bestRanges = ranges
			bestCount = entryCount
		}
	}
	if bestRanges == nil {
		return inv.hosts
	}
	var hostIndexes []int
	for _, entry := range slices.Concat(bestRanges...) {
		hostIndexes = append(hostIndexes, entry.hostIndex)
	}
	slices.Sort(hostIndexes)
	candidates := make([]Host, 0, len(hostIndexes))
	for _, hostIndex := range slices.Compact(hostIndexes) {
		candidates = append(candidates, inv.hosts[hostIndex])
	}
	return candidates
}
