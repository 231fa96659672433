package applylock

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// process identifies the holder of a lease, so that a successor on the same machine need not wait for a dead one.
type process struct {
	// Namespace is a hash of the kernel's boot ID and the PID namespace. It is empty outside Linux.
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
}

var getCurrentProcess = sync.OnceValue(func() process {
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	pidNamespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	// Machines that are restored from one snapshot share a boot ID.
	hostname, hostnameErr := os.Hostname()
	if errors.Join(bootErr, namespaceErr, hostnameErr) != nil {
		return process{}
	}
	digest := sha256.Sum256(fmt.Append(bootID, pidNamespace, hostname))
	return process{Namespace: hex.EncodeToString(digest[:8]), PID: os.Getpid()}
})

// hasExited is true only if that is certain.
func (p process) hasExited() bool {
	return p.Namespace != "" && p.Namespace == getCurrentProcess().Namespace && p.PID > 0 && errors.Is(syscall.Kill(p.PID, 0), syscall.ESRCH)
}
