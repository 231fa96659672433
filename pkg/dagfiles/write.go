package dagfiles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// Write implements reconcile.Writer.
func (d OutputDirectory) Write(ctx context.Context, state *desired.State, changes []reconcile.Change) []error {
	filesByID := map[string]File{}
	for _, file := range d.RenderFiles(state) {
		filesByID[file.Name] = file
	}
	importErrors := d.newImportErrorIndex(ctx)
	hasNewPath := false
	errs := make([]error, len(changes))
	for i, change := range changes {
		if change.Action == reconcile.ActionDelete {
			errs[i] = d.deleteFiles(change)
			continue
		}
		file := filesByID[change.ID.Name]
		found := d.locateFile(file.Name, file.FileName)
		hasNewPath = hasNewPath || !found.target.exists
		if err := d.writeFile(change, file, found, importErrors); err != nil {
			errs[i] = fmt.Errorf("write %s: %w", found.target.path, err)
		}
	}
	if hasNewPath && d.Airflow != nil {
		// If RequestRescan fails, Airflow finds the new paths at its next periodic scan. The health check reports the result.
		_ = d.Airflow.RequestRescan(ctx, slices.Sorted(maps.Keys(filesByID)))
	}
	return errs
}

// deleteFiles deletes the DAG's file under either name, if it has the owner of the planned delete.
func (d OutputDirectory) deleteFiles(change reconcile.Change) error {
	var errs []error
	for _, fileName := range []string{formatFileName(change.ID.Name), change.ID.Name + moduleSuffix} {
		file := readStoredFile(change.ID.Name, filepath.Join(d.Path, fileName))
		if file.marker != nil && file.marker.Owner == change.Marker.Owner {
			file.err = os.Remove(file.path)
		}
		errs = append(errs, file.err)
	}
	return errors.Join(errs...)
}

func (d OutputDirectory) writeFile(change reconcile.Change, file File, found location, importErrors importErrorIndex) error {
	live := found.selectLiveFile()
	if live.err != nil {
		return live.err
	}
	if found.occupantID != "" {
		return errors.New(formatOccupiedReason(found))
	}
	content := file.Content
	if change.MetadataOnly && live.content != file.selectComparableContent(found) {
		content = live.content
	}
	header := "# " + change.Marker.Format(change.ID) + "\n"
	staleErrorHash := live.staleErrorHash
	if parseVersion(content) != parseVersion(live.content) {
		staleErrorHash = importErrors.hashUnversionedError(file.FileName)
	}
	if staleErrorHash != "" {
		header += staleErrorPrefix + staleErrorHash + "\n"
	}
	// Renaming first means that the DAG has exactly one file at all times, even after a crash.
	if found.misnamed != nil {
		if err := os.Rename(found.misnamed.path, found.target.path); err != nil {
			return err
		}
	}
	return writeFileAtomically(found.target.path, header+content)
}

// writeFileAtomically ensures that Airflow never reads a partial file. The temporary
// name does not derive from path, whose base name may already have the maximum length.
func writeFileAtomically(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	tempFile, err := os.CreateTemp(filepath.Dir(path), ".damper-*.tmp")
	if err != nil {
		return err
	}
	_, err = tempFile.WriteString(content)
	// The file is world-readable because Airflow often runs as another user.
	err = errors.Join(err, tempFile.Chmod(0o644), tempFile.Close())
	if err == nil {
		err = os.Rename(tempFile.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(tempFile.Name()))
	}
	return nil
}
