package dagfiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// OutputDirectory is the reconcile.Reader and reconcile.Writer of the DAG files in one directory.
type OutputDirectory struct {
	Path string
	// RenderFiles returns the desired files. It is either Render or Loader.RenderFiles.
	RenderFiles func(*desired.State) []File
	// Airflow is the server that must have parsed a file for it to be healthy. It may be nil.
	Airflow *airflow.Client
}

// Read implements reconcile.Reader.
func (d OutputDirectory) Read(ctx context.Context, state *desired.State, scope reconcile.Scope) (reconcile.Snapshot, error) {
	files := d.RenderFiles(state)
	undeclaredFiles, err := d.listUndeclaredFiles(files, scope.Contains)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	_, matchesAll := scope.Names(resource.KindDAGFile)
	snapshot := reconcile.Snapshot{Complete: matchesAll}
	var liveFiles []storedFile
	for _, file := range files {
		if scope.Contains(resource.KindDAGFile.ID(file.Name)) {
			found := d.locateFile(file.Name, file.FileName)
			snapshot.Objects = append(snapshot.Objects, d.buildObjectState(state, file, found))
			if !file.isSettingsModule() {
				liveFiles = append(liveFiles, found.selectLiveFile())
			}
		}
	}
	healthByID, err := d.checkImports(ctx, state, liveFiles)
	if err != nil {
		return reconcile.Snapshot{}, err
	}
	for i, object := range snapshot.Objects {
		snapshot.Objects[i].Health = healthByID[object.ID.Name]
	}
	unloadedFiles := state.NewUnloadedFileSearch()
	for _, file := range undeclaredFiles {
		if file.marker.Owner != "" {
			snapshot.Objects = append(snapshot.Objects, newObjectState(file))
		} else if isStale(state, unloadedFiles, file) {
			snapshot.Warnings = append(snapshot.Warnings, fmt.Sprintf(
				"damper generated %s, which the configuration does not declare; delete the file, or its DAG keeps running. `prune` deletes only files generated with an `owner`", file.path))
		}
	}
	return snapshot, nil
}

// HasStaleFiles reports whether the directory contains a generated file whose DAG was removed from state.
func (d OutputDirectory) HasStaleFiles(state *desired.State) (bool, error) {
	undeclaredFiles, err := d.listUndeclaredFiles(d.RenderFiles(state), func(resource.ID) bool { return true })
	unloadedFiles := state.NewUnloadedFileSearch()
	return slices.ContainsFunc(undeclaredFiles, func(file storedFile) bool { return isStale(state, unloadedFiles, file) }), err
}

func isStale(state *desired.State, unloadedFiles desired.UnloadedFileSearch, file storedFile) bool {
	marker := file.marker
	if state.Owner == "" { // configurations without an owner are indistinguishable
		return marker.Owner == ""
	}
	return (marker.Owner == "" || marker.Owner == state.FullOwner()) && desired.IsRemoved(unloadedFiles, resource.KindDAGFile.ID(file.id), marker.File)
}

// listUndeclaredFiles returns one file for each ID that has an ownership marker, satisfies isInScope and is not in declaredFiles.
func (d OutputDirectory) listUndeclaredFiles(declaredFiles []File, isInScope func(resource.ID) bool) ([]storedFile, error) {
	entries, err := os.ReadDir(d.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the DAG directory: %w", err)
	}
	seenIDs := map[string]bool{}
	for _, file := range declaredFiles {
		seenIDs[file.Name] = true
	}
	var files []storedFile
	for _, entry := range entries {
		// A name can match two suffixes. The checksum of the marker confirms the ID.
		for _, suffix := range []string{dagFileSuffix, shortSuffix, moduleSuffix} {
			id, hasSuffix := strings.CutSuffix(entry.Name(), suffix)
			if !hasSuffix || seenIDs[id] || !entry.Type().IsRegular() || !isInScope(resource.KindDAGFile.ID(id)) {
				continue
			}
			// An unreadable file yields no marker, so it is skipped.
			if file := readStoredFile(id, filepath.Join(d.Path, entry.Name())); file.marker != nil {
				seenIDs[id] = true
				files = append(files, file)
			}
		}
	}
	return files, nil
}

func newObjectState(file storedFile) reconcile.ObjectState {
	return reconcile.ObjectState{ID: resource.KindDAGFile.ID(file.id), Exists: file.exists, Marker: file.marker, Err: file.err}
}

func (d OutputDirectory) buildObjectState(state *desired.State, file File, found location) reconcile.ObjectState {
	live := found.selectLiveFile()
	object := newObjectState(live)
	object.Desired = reconcile.NewDeclaration(state, file.Origin, secret.Plain(file.Source))
	object.Desired.IsGenerated = true
	object.NeedsHealthCheck = d.Airflow != nil && !file.isSettingsModule()
	expectedContent := file.selectComparableContent(found)
	field := reconcile.Field{Name: "python", Desired: reconcile.PlainValue(expectedContent)}
	switch {
	case !live.exists:
	case live.marker == nil && live.content != expectedContent:
		object.ConflictReason = live.path + " has no ownership marker, so it may have been written manually"
		field.Live = new(secret.New(live.content)) // such files often contain passwords
	default:
		field.Live = reconcile.PlainValue(live.content)
		object.LiveIsLastApplied = live.marker != nil && matchesOwnVersion(live.content)
		object.ListLiveSpecs = func() [][]secret.Text { return [][]secret.Text{{secret.Plain(live.content)}} }
	}
	object.Fields = []reconcile.Field{field}
	if found.misnamed != nil {
		object.Repair = fmt.Sprintf("rename %s to %s, which cannot shadow a Python module", found.misnamed.getFileName(), file.FileName)
		object.Effects = []string{object.Repair}
	}
	if found.hasDuplicateWithOtherOwner() {
		object.ConflictReason = fmt.Sprintf("%s and %s define the same DAG, and have different owners", found.misnamed.path, found.target.path)
	}
	if file.isSettingsModule() {
		object.WaitReason = explainUnloadedSettings(state, live)
	}
	if found.occupantID != "" {
		object.WaitReason = formatOccupiedReason(found)
	}
	return object
}

// selectComparableContent returns the content that the live file has if it is up to date. A misnamed file has no version yet.
func (f File) selectComparableContent(found location) string {
	if live := found.selectLiveFile(); live.path != found.target.path && parseVersion(live.content) == "" {
		return f.Source
	}
	return f.Content
}

func formatOccupiedReason(found location) string {
	return fmt.Sprintf("%s is the file of %s, which must be renamed or deleted first", found.target.path, resource.KindDAGFile.ID(found.occupantID))
}
