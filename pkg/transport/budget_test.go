package transport

import (
	"errors"
	"testing"
)

func TestFailureBudgetCountsConsecutiveFatalErrors(t *testing.T) {
	errFatal := errors.New("fatal")
	for name, test := range map[string]struct {
		results  []error
		expected error
	}{
		"below the limit":            {[]error{errFatal}, nil},
		"at the limit":               {[]error{nil, errFatal, errFatal}, errFatal},
		"reset by a success":         {[]error{errFatal, nil, errFatal}, nil},
		"reset by a non-fatal error": {[]error{errFatal, errors.New("not found"), errFatal}, nil},
	} {
		budget := NewFailureBudget(2, func(err error) bool { return errors.Is(err, errFatal) })
		for _, result := range test.results {
			budget.Record(result)
		}
		if err := budget.Check(); !errors.Is(err, test.expected) {
			t.Errorf("%s: Check = %v, expected %v", name, err, test.expected)
		}
	}
}
