package main

import (
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a panic in any goroutine, and a fatal runtime error such as out of memory, end the
// process with SIGABRT. The runtime's default is exit code 2, which a CI job would misinterpret as exitDiffers.
func abortOnCrash() {
	// SIGABRT would otherwise write a core file, which contains every resolved secret. Only the
	// soft limit is lowered, so that a child process can raise the limit again.
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_CORE, &limit) == nil {
		limit.Cur = 0
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &limit) // lowering a soft limit cannot fail
	}
	debug.SetTraceback("crash")
}
