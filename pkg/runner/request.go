package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/params"
)

// Request is one call of `damper run`.
type Request struct {
	// Caller identifies an Airflow task instance, and is the same for each of its tries. It is "" outside Airflow.
	Caller string
	// TryNumber distinguishes a retry from a concurrent call of the same Caller. It is "" if unknown.
	TryNumber string
	// Params has the parameters' values, including defaults. It is nil if the workload declares none.
	Params map[string]string
}

// instanceID distinguishes the concurrent instances of a workload that has parameters. It is "" for any other workload.
type instanceID string

const (
	instanceSeparator = "/run-"
	instanceIDBytes   = 10
)

var instanceIDPattern = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, 2*instanceIDBytes))

// computeInstanceID includes the values, because calls outside Airflow, or from one script, have the same Caller.
func (r Request) computeInstanceID() instanceID {
	if r.Params == nil {
		return ""
	}
	return instanceID(computeShortHash(fmt.Sprintf("%q %q", r.Caller, r.Params)))
}

func computeShortHash(text string) string {
	hash := sha256.Sum256([]byte(text))
	return hex.EncodeToString(hash[:instanceIDBytes])
}

// formatName returns the name of this instance of the job or program workloadName.
func (i instanceID) formatName(workloadName string) string {
	if i == "" {
		return workloadName
	}
	return workloadName + instanceSeparator + string(i)
}

// parseInstanceID returns the ID in name, if name is prefix and an ID.
func parseInstanceID(name, prefix string) (instanceID, bool) {
	id, hasPrefix := strings.CutPrefix(name, prefix)
	return instanceID(id), hasPrefix && instanceIDPattern.MatchString(id)
}

// logParams writes the parameters' values, which are not secret.
func (r Request) logParams(output *Output) {
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(r.Params)) {
		value := r.Params[name]
		if !params.IsInert(value) {
			value = fmt.Sprintf("%q", value)
		}
		assignments = append(assignments, name+"="+value)
	}
	if len(assignments) > 0 {
		output.logf("parameters: %s", strings.Join(assignments, " "))
	}
}
