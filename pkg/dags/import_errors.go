package dags

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// maxSuggestedFileCount limits the broken files that are listed in the reason for a missing DAG.
const maxSuggestedFileCount = 3

// FileChecker identifies the DAGs whose files damper writes.
type FileChecker interface {
	// CheckDAGs returns, for each of ids that identifies a generated DAG, whether Airflow has loaded its declared version.
	CheckDAGs(ctx context.Context, state *desired.State, ids []string) (map[string]reconcile.Health, error)
}

// checkImports sets the reason for each missing DAG, and blocks the unpause of each DAG that Airflow has not loaded.
// It sends no request if no DAG is missing or about to be unpaused.
func (h *Handler) checkImports(ctx context.Context, state *desired.State, snapshot *reconcile.Snapshot, liveByID map[string]airflow.DAG) error {
	var ids []string
	for _, object := range snapshot.Objects {
		if !object.Exists || object.Unpause && liveByID[object.ID.Name].Paused {
			ids = append(ids, object.ID.Name)
		}
	}
	var fileHealthByID map[string]reconcile.Health
	if h.files != nil && len(ids) > 0 {
		var err error
		if fileHealthByID, err = h.files.CheckDAGs(ctx, state, ids); err != nil {
			return err
		}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool {
		_, isGenerated := fileHealthByID[id]
		return isGenerated
	})
	failures, err := h.readImportFailures(ctx, ids)
	if err != nil {
		return err
	}
	var objects []reconcile.ObjectState
	for _, object := range snapshot.Objects {
		applyFileHealth(&object, fileHealthByID[object.ID.Name])
		failures.applyTo(&object, state)
		// Airflow 3 does not list a broken DAG at all, so a pattern does not match a broken DAG on Airflow 2 either.
		if object.WaitReason != "" && state.DAGs[object.ID.Name] == nil {
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf("%s is not unpaused: %s", object.ID, object.WaitReason))
			continue
		}
		objects = append(objects, object)
	}
	snapshot.Objects = objects
	return nil
}

// applyFileHealth omits the error details, which the dagfile object reports.
func applyFileHealth(object *reconcile.ObjectState, fileHealth reconcile.Health) {
	fileID := resource.KindDAGFile.ID(object.ID.Name)
	switch {
	case fileHealth.Level == reconcile.HealthFailed:
		object.Err = fmt.Errorf("%s is broken: %s", fileID, fileHealth.Reason)
	case fileHealth.Level == reconcile.HealthProgressing && object.Exists:
		object.WaitReason = fmt.Sprintf("waiting until Airflow has parsed the declared version of %s", fileID)
	}
}

// importFailures contains Airflow's import errors for the files of DAGs that damper does not write.
type importFailures struct {
	isChecked    map[string]bool
	sources      map[string]airflow.DAGSource
	importErrors []airflow.ImportError
	isForbidden  bool // the account may not read import errors
}

func (h *Handler) readImportFailures(ctx context.Context, ids []string) (importFailures, error) {
	failures := importFailures{isChecked: map[string]bool{}}
	if len(ids) == 0 {
		return failures, nil
	}
	var err error
	failures.importErrors, err = h.client.ListImportErrors(ctx)
	failures.isForbidden = errors.Is(err, airflow.ErrForbidden)
	if !failures.isForbidden && (err != nil || len(failures.importErrors) == 0) {
		return failures, err
	}
	for _, id := range ids {
		failures.isChecked[id] = true
	}
	failures.sources, err = h.client.ListDAGSources(ctx, ids)
	return failures, err
}

// applyTo makes a broken DAG pending and not failed: the deployed version of the file is unknown, so the error may
// belong to the previous version.
func (f importFailures) applyTo(object *reconcile.ObjectState, state *desired.State) {
	id := object.ID.Name
	source := f.sources[id]
	if !f.isChecked[id] || object.Exists && !source.HasImportError {
		return
	}
	importError, found := f.findImportError(id)
	switch {
	case found:
		message, lastLines := importError.Summarize(state.Secrets)
		object.WaitReason = "Airflow cannot import " + importError.File + ": " + message
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: object.WaitReason, Detail: lastLines}
	case source.HasImportError:
		object.WaitReason = "Airflow cannot import " + source.File + "; the account may not read the import error"
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: object.WaitReason}
	case f.isForbidden:
		object.WaitReason += "; the account may not read import errors (HTTP 403)"
	default:
		object.WaitReason += "; files with import errors: " + formatFileList(f.importErrors)
	}
}

// findImportError returns the error of the file that last defined the DAG, or else of a file that is named after
// the DAG.
func (f importFailures) findImportError(id string) (airflow.ImportError, bool) {
	// Airflow 3 reports the path of a DAG as absolute, and the path of an import error as relative.
	index := slices.IndexFunc(f.importErrors, func(importError airflow.ImportError) bool {
		return strings.HasSuffix("/"+f.sources[id].File, "/"+importError.File)
	})
	if index < 0 {
		index = slices.IndexFunc(f.importErrors, func(importError airflow.ImportError) bool {
			return importError.FileName() == id+".py" || importError.FileName() == id+".dag.py"
		})
	}
	if index < 0 {
		return airflow.ImportError{}, false
	}
	return f.importErrors[index], true
}

func formatFileList(importErrors []airflow.ImportError) string {
	var fileNames []string
	for _, importError := range importErrors {
		fileNames = append(fileNames, importError.FileName())
	}
	return textutil.JoinFirst(fileNames, maxSuggestedFileCount)
}
