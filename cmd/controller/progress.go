package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/report"
)

// clearLine is the terminal sequence that erases the current line.
const clearLine = "\r\033[K"

// progressIndicator prints the current activity of a long operation to stderr.
// On a terminal it redraws one line; otherwise it prints a line every ten seconds.
type progressIndicator struct {
	stopRequested chan struct{}
	printer       sync.WaitGroup

	mu       sync.Mutex
	activity string
}

func startProgressIndicator() *progressIndicator {
	indicator := &progressIndicator{stopRequested: make(chan struct{})}
	indicator.printer.Go(func() {
		if isTerminal(os.Stderr) {
			indicator.printUntilStopped(500*time.Millisecond, clearLine+"%.60s (%s)")
			fmt.Fprint(os.Stderr, clearLine)
		} else {
			indicator.printUntilStopped(10*time.Second, "%s (%s)\n")
		}
	})
	return indicator
}

// printUntilStopped formats the activity and the elapsed time with lineFormat.
func (p *progressIndicator) printUntilStopped(interval time.Duration, lineFormat string) {
	startTime := time.Now()
	ticks := time.Tick(interval)
	for {
		select {
		case <-p.stopRequested:
			return
		case <-ticks:
			p.mu.Lock()
			fmt.Fprintf(os.Stderr, lineFormat, report.EscapeControlChars(p.activity), time.Since(startTime).Round(time.Second))
			p.mu.Unlock()
		}
	}
}

func (p *progressIndicator) setActivity(activity string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.activity = activity
}

func (p *progressIndicator) stop() {
	close(p.stopRequested)
	p.printer.Wait()
}
