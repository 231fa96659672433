//go:build !linux

package harness

import "os/exec"

// killOnParentExit does nothing: only Linux has a parent-death signal.
func dieWithTest(*exec.Cmd) {}
