package yamlnode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxPrintedErrors limits the output when a generated file repeats one error many times.
const maxPrintedErrors = 100

// Error is an error at a position in a file. Message never contains a value, which could be a secret.
type Error struct {
	Pos     Pos
	Message string
}

func (e Error) Error() string { return e.Pos.String() + ": " + e.Message }

// Errors is a list of errors, collected so that one run reports every error.
type Errors []Error

// Add appends an error at pos.
func (e *Errors) Add(pos Pos, format string, args ...any) {
	*e = append(*e, Error{pos, fmt.Sprintf(format, args...)})
}

// Sorted returns the errors ordered by position, without duplicates.
func (e Errors) Sorted() Errors {
	return slices.Compact(slices.SortedFunc(slices.Values(e), func(a, b Error) int {
		return cmp.Or(
			cmp.Compare(a.Pos.File, b.Pos.File),
			cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Col, b.Pos.Col),
			cmp.Compare(a.Message, b.Message),
		)
	}))
}

// Err returns the sorted errors as an error, or nil if the list is empty.
func (e Errors) Err() error {
	if len(e) == 0 {
		return nil
	}
	return e.Sorted()
}

func (e Errors) Error() string {
	var lines []string
	for _, err := range e[:min(len(e), maxPrintedErrors)] {
		lines = append(lines, err.Error())
	}
	if omittedCount := len(e) - len(lines); omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omittedCount))
	}
	return strings.Join(lines, "\n")
}
