package loader

import (
	"strings"

	"github.com/damper-ctl/damper/pkg/desired/policy"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// loadPolicy must be called before mergeFiles, which releases the documents.
func (t *Tree) loadPolicy() {
	sources := make([]policy.Source, len(t.files))
	for i, file := range t.files {
		sources[i] = policy.Source{
			Path:            file.path,
			Documents:       file.documents,
			IsMerged:        !file.isImporterInput,
			Includes:        file.includes,
			ImporterInputs:  file.importerInputs,
			ImporterSecrets: file.importerSecrets,
		}
	}
	var decoder yamlnode.Decoder
	t.policy = policy.Load(&decoder, t.reader.FileSystem(), sources)
	t.errs = append(t.errs, decoder.Errors...)
	t.warnings = append(t.warnings, decoder.Warnings...)
}

// rejectPolicyFlags records an error for each --set of the policy, which would otherwise have no effect.
func rejectPolicyFlags(decoder *yamlnode.Decoder, setFlags []string) {
	for _, flag := range setFlags {
		path, _, _ := strings.Cut(flag, "=")
		if key, _, _ := strings.Cut(path, "."); key == policy.Key {
			decoder.Errorf(yamlnode.Pos{File: "--set " + path}, "`policy` can be set only in a file")
		}
	}
}
