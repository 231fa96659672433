package main

import (
	"os"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func supportsColor(file *os.File) bool { return os.Getenv("NO_COLOR") == "" && isTerminal(file) }
