package dagfiles

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// importErrorIndex returns Airflow's import errors by file name. Only its first call sends requests.
type importErrorIndex func() (map[string][]airflow.ImportError, error)

func (d OutputDirectory) newImportErrorIndex(ctx context.Context) importErrorIndex {
	return sync.OnceValues(func() (map[string][]airflow.ImportError, error) {
		if d.Airflow == nil {
			return nil, nil
		}
		importErrors, err := d.Airflow.ListImportErrors(ctx)
		errorsByFileName := map[string][]airflow.ImportError{}
		for _, importError := range importErrors {
			errorsByFileName[importError.FileName()] = append(errorsByFileName[importError.FileName()], importError)
		}
		return errorsByFileName, err
	})
}

// hashUnversionedError identifies the file's import error if the error contains no version, and otherwise returns "".
// Airflow raises such errors after the file has run: for a cluster policy, or when it serialises the DAG.
func (index importErrorIndex) hashUnversionedError(fileName string) string {
	errorsByFileName, _ := index() // the health check reports a failed read
	for _, importError := range errorsByFileName[fileName] {
		if version, _ := splitTraceback(importError.Traceback); version == "" {
			return hashImportError(importError)
		}
	}
	return ""
}

func hashImportError(importError airflow.ImportError) string {
	return computeHash(fmt.Sprint(importError.ID, " ", importError.Traceback))
}

// CheckDAGs returns, for each of ids that identifies a generated DAG, whether Airflow has loaded its declared version.
func (d OutputDirectory) CheckDAGs(ctx context.Context, state *desired.State, ids []string) (map[string]reconcile.Health, error) {
	isRequested := map[string]bool{}
	for _, id := range ids {
		isRequested[id] = true
	}
	var currentFiles []storedFile
	var outdatedIDs []string
	for _, file := range slices.DeleteFunc(d.RenderFiles(state), func(file File) bool { return !isRequested[file.Name] }) {
		found := d.locateFile(file.Name, file.FileName)
		live := found.selectLiveFile()
		isKept := file.Drift == desired.Keep && live.marker != nil && live.marker.MatchesSpec([]secret.Text{secret.Plain(file.Source)}, nil)
		if isKept || live.content == file.selectComparableContent(found) {
			currentFiles = append(currentFiles, live)
		} else {
			outdatedIDs = append(outdatedIDs, file.Name)
		}
	}
	healthByID, err := d.checkImports(ctx, state, currentFiles)
	if err != nil {
		return nil, err
	}
	for _, id := range outdatedIDs {
		healthByID[id] = reconcile.Health{Level: reconcile.HealthProgressing, Reason: "the declared version is not written yet"}
	}
	return healthByID, nil
}

// checkImports returns, by DAG ID, whether Airflow has loaded the stored version of each file that exists.
// It reads the import errors only if the list of DAGs does not confirm every file.
func (d OutputDirectory) checkImports(ctx context.Context, state *desired.State, files []storedFile) (map[string]reconcile.Health, error) {
	healthByID := map[string]reconcile.Health{}
	files = slices.DeleteFunc(slices.Clone(files), func(file storedFile) bool { return !file.exists })
	if d.Airflow == nil || len(files) == 0 {
		return healthByID, nil
	}
	ids := make([]string, len(files))
	for i, file := range files {
		ids[i] = file.id
	}
	sources, err := d.Airflow.ListDAGSources(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("check that Airflow has parsed the DAG files: %w", err)
	}
	importErrors := d.newImportErrorIndex(ctx)
	for _, file := range files {
		source := sources[file.id]
		if source.IsLoaded() && source.FileName() == file.getFileName() && strings.Contains(source.Description, parseVersion(file.content)) {
			healthByID[file.id] = reconcile.Health{}
			continue
		}
		errorsByFileName, err := importErrors()
		switch {
		case errors.Is(err, airflow.ErrForbidden):
			healthByID[file.id] = describeWithoutImportErrors(file, source)
		case err != nil:
			return nil, fmt.Errorf("check that Airflow has parsed the DAG files: %w", err)
		default:
			healthByID[file.id] = describeImport(file, source, errorsByFileName[file.getFileName()], state.Secrets)
		}
	}
	return healthByID, nil
}

// describeImport returns the health of a file whose stored version Airflow has not loaded.
func describeImport(file storedFile, source airflow.DAGSource, importErrors []airflow.ImportError, secrets []secret.Text) reconcile.Health {
	health := reconcile.Health{Level: reconcile.HealthProgressing, Reason: formatUnparsedReason(file, source)}
	for _, importError := range importErrors {
		version, cause := splitTraceback(importError.Traceback)
		message, lastLines := airflow.ImportError{Traceback: cause}.Summarize(secrets)
		switch {
		case version != "" && version != parseVersion(file.content):
			health.Reason = "Airflow has not parsed this version of " + file.getFileName() + "; its import error is that of another version"
		case hashImportError(importError) == file.staleErrorHash:
			health.Reason = "Airflow has not parsed this version of " + file.getFileName() + ", or this version has the same import error as the previous one"
			health.Detail = lastLines
		default:
			return reconcile.Health{Level: reconcile.HealthFailed, Reason: "Airflow cannot import " + file.getFileName() + ": " + message, Detail: lastLines}
		}
	}
	return health
}

// describeWithoutImportErrors never reports a failure, because the import error flag of a DAG does not show which
// version failed.
func describeWithoutImportErrors(file storedFile, source airflow.DAGSource) reconcile.Health {
	reason := formatUnparsedReason(file, source)
	if source.HasImportError {
		reason = "Airflow has an import error for this or an earlier version of " + file.getFileName()
	}
	return reconcile.Health{Level: reconcile.HealthProgressing, Reason: reason + "; the account may not read import errors (HTTP 403)"}
}

func formatUnparsedReason(file storedFile, source airflow.DAGSource) string {
	const remedy = "; if this persists, check that dag_folder reaches Airflow's DAG processor"
	switch {
	case source.DAGID == "":
		return "Airflow has not parsed " + file.getFileName() + remedy + ", and that the account may read the DAG"
	case source.FileName() != file.getFileName() && source.IsLoaded():
		return "Airflow has not parsed " + file.getFileName() + ", and loads the DAG from " + source.File + remedy
	}
	return "Airflow has not parsed this version of " + file.getFileName() + remedy
}
