package hosts

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
)

// FilterSchedulable returns the hosts that are not drained. If all hosts are drained, it returns all hosts, so
// that tasks queue in their zero-slot pools instead of being dropped.
func FilterSchedulable(candidates []Host) []Host {
	schedulableHosts := slices.DeleteFunc(slices.Clone(candidates), func(host Host) bool { return host.Size == 0 })
	if len(schedulableHosts) > 0 {
		return schedulableHosts
	}
	return candidates
}

// SelectByKey selects one of candidates for key, by weighted rendezvous hashing.
// Each schedulable host gets a share of all keys in proportion to its size, and a
// change to one host moves keys only to or from that host. The order of the
// candidates does not matter. If candidates is empty, it returns the zero Host.
func SelectByKey(candidates []Host, key string) Host {
	hasSchedulable := slices.ContainsFunc(candidates, func(host Host) bool { return host.Size > 0 })
	var bestHost Host
	bestScore := math.Inf(-1)
	var hashInput []byte
	for i := range candidates {
		host := &candidates[i]
		if host.Size == 0 && hasSchedulable {
			continue
		}
		// The score must never change, or an upgrade would move tasks and programs to other hosts.
		hashInput = append(append(append(hashInput[:0], host.Name...), 0), key...)
		uniformValue := hashToUniform(hashInput)
		weight := float64(max(host.Size, 1))
		// Since -log(x) >= 1-x, most hosts are excluded without a logarithm. The factor 2 covers rounding.
		if 2*weight < bestScore*(1-uniformValue) {
			continue
		}
		if score := weight / -math.Log(uniformValue); score > bestScore {
			bestHost = *host
			bestScore = score
		}
	}
	return bestHost
}

// hashToUniform maps input to a number that is strictly between 0 and 1.
func hashToUniform(input []byte) float64 {
	digest := sha256.Sum256(input)
	return (float64(binary.BigEndian.Uint64(digest[:])>>12) + 0.5) / (1 << 52)
}
