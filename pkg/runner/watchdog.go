package runner

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
)

// watchdogScript reads a process group ID and a timeout in seconds. At EOF on
// stdin, which occurs when damper exits, it terminates that group.
const watchdogScript = `read -r group timeout || exit
read -r _
kill -TERM "-$group"
while [ $((timeout -= 1)) -ge 0 ]; do
	sleep 1
	kill -0 "-$group" || exit
done
kill -KILL "-$group"`

// startWatchdog starts a process that terminates a command's process group if damper is killed. A retry cannot
// attach to a command, so the old and the new process would otherwise run concurrently. Without /bin/sh there is
// no watchdog.
func startWatchdog() (registerGroup func(groupID int), stopWatchdog func()) {
	ctx, cancel := context.WithCancel(context.Background())
	watchdog := exec.CommandContext(ctx, "/bin/sh", "-c", watchdogScript)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Airflow kills a task's whole process group
	stdin, err := watchdog.StdinPipe()
	if err != nil || watchdog.Start() != nil {
		return func(int) {}, cancel
	}
	registerGroup = func(groupID int) { _, _ = fmt.Fprintln(stdin, groupID, int(commandStopTimeout.Seconds())) }
	return registerGroup, func() {
		cancel()
		_ = watchdog.Wait() // the error is the SIGKILL from cancel
	}
}
