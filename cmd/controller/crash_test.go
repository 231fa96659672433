package main

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func growStack(depth int) {
	if depth == 0 {
		runtime.Gosched()
		return
	}
	growStack(depth - 1)
}

// crashesByMessage has one function for each type of crash, keyed by a part of the runtime's message.
var crashesByMessage = map[string]func(){
	"panic: in a goroutine": func() {
		go panic("in a goroutine")
		<-make(chan struct{})
	},
	"stack overflow": func() {
		debug.SetMaxStack(1 << 16)
		growStack(1 << 20)
	},
	"unlock of unlocked mutex": func() { new(sync.Mutex).Unlock() },
}

func TestCrashEndsWithSIGABRT(t *testing.T) {
	const crashVariable = "DAMPER_TEST_CRASH"
	if crash := crashesByMessage[os.Getenv(crashVariable)]; crash != nil {
		abortOnCrash()
		crash()
	}
	for message := range crashesByMessage {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), crashVariable+"="+message)
		output, _ := cmd.CombinedOutput()
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if status.Signal() != syscall.SIGABRT || !strings.Contains(string(output), message) {
			t.Errorf("%s: the process ended with %s, expected SIGABRT; output:\n%.500s", message, cmd.ProcessState, output)
		}
	}
}
