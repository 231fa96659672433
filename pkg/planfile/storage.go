package planfile

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/textutil"
)

const (
	// singleFormat is a File.
	singleFormat = 1
	// combinedFormat is a combinedFile.
	combinedFormat = 2
	// maxFileSize exceeds the plan size of a first apply of 50,000 objects.
	maxFileSize = 256 << 20
)

// Plans holds the saved plans of one or more environments.
type Plans []File

type combinedFile struct {
	Format       int   `json:"format"`
	Environments Plans `json:"environments"`
}

// Save writes the plans to path. A single plan has the format that earlier releases read.
func (p Plans) Save(path string) error {
	var document any = combinedFile{Format: combinedFormat, Environments: p}
	if len(p) == 1 {
		document = p[0]
	}
	planJSON, err := json.MarshalIndent(document, "", "  ")
	if err == nil {
		err = os.WriteFile(path, append(planJSON, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

// Load reads a file that Save wrote. It returns at least one plan.
func Load(path string) (Plans, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	var document struct {
		File
		Environments Plans `json:"environments"`
	}
	err = json.Unmarshal([]byte(textutil.DecodeBOM(data)), &document)
	plans := Plans{document.File}
	if document.Format == combinedFormat {
		plans = document.Environments
	}
	isMalformed := func(plan File) bool { return plan.Format != singleFormat || plan.Writes == nil }
	switch {
	case document.Format > combinedFormat:
		return nil, fmt.Errorf("read the plan %s: a later version of damper wrote it (format %d); upgrade this one", path, document.Format)
	case err != nil:
		return nil, fmt.Errorf("read the plan %s: expected a file from `damper diff --out`: %w", path, err)
	case len(plans) == 0 || slices.ContainsFunc(plans, isMalformed):
		return nil, fmt.Errorf("read the plan %s: expected a file from `damper diff --out`, with `format` and `writes`", path)
	}
	return plans, nil
}

func readFile(path string) ([]byte, error) {
	inputFile, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the plan: %w", err)
	}
	defer inputFile.Close()
	data, err := io.ReadAll(io.LimitReader(inputFile, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the plan: %w", err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("read the plan %s: the file is larger than %d MiB", path, maxFileSize>>20)
	}
	return data, nil
}

// Find returns the plan that was computed for the owner, the environment and the servers of current.
func (p Plans) Find(current Binding) (File, error) {
	var names []string
	for _, plan := range p {
		if plan.Environment == current.Environment || len(p) == 1 {
			return plan, plan.checkBinding(current)
		}
		names = append(names, plan.Environment)
	}
	return File{}, fmt.Errorf("nothing is written: the saved plan is for the environments %s, but this run has %q", strings.Join(names, ", "), current.Environment)
}
