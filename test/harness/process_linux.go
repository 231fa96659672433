package harness

import (
	"os/exec"
	"syscall"
)

// killOnParentExit sets the parent-death signal, because cleanups do not run when a test binary times out or
// panics.
func killOnParentExit(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
