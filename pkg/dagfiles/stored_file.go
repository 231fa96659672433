package dagfiles

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// Airflow puts the DAG directory on Python's module search path. With the first two
// suffixes, the name of a file is not a valid module name, so the file cannot shadow a module.
const (
	dagFileSuffix = ".dag.py"
	// shortSuffix is for an ID that is too long for dagFileSuffix.
	shortSuffix = "+.py"
	// moduleSuffix is the suffix of the loader, and of the DAG files of earlier releases.
	moduleSuffix = ".py"

	maxFileNameBytes = 255
	staleErrorPrefix = "# The previous version had the import error "
)

// No line of a rendered file starts inside a string literal, so these patterns cannot match user-supplied text.
var (
	markerLinePattern     = regexp.MustCompile(`(?m)^# \[damper v.*\n`)
	staleErrorLinePattern = regexp.MustCompile(`(?m)^` + staleErrorPrefix + `([0-9a-f]+)\n`)
)

func formatFileName(id string) string {
	if len(id+dagFileSuffix) > maxFileNameBytes {
		return id + shortSuffix
	}
	return id + dagFileSuffix
}

// storedFile is the live state of one path.
type storedFile struct {
	id   string
	path string
	err  error

	exists        bool
	hasMarkerLine bool
	marker        *reconcile.Marker // nil unless the marker line belongs to id
	// staleErrorHash identifies the import error without a version that Airflow reported when this version was written.
	staleErrorHash string
	// content excludes the lines of marker and staleErrorHash.
	content string
}

func (f storedFile) getFileName() string { return filepath.Base(f.path) }

func readStoredFile(id, path string) storedFile {
	file := storedFile{id: id, path: path}
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		file.err = err
	}
	// A power failure can leave a new file empty, and overwriting an empty file loses no data.
	file.exists = len(data) > 0
	// Git and editors may add a byte order mark and carriage returns, which Python ignores.
	file.content = strings.ReplaceAll(textutil.DecodeBOM(data), "\r\n", "\n")
	if line := markerLinePattern.FindString(file.content); line != "" {
		file.hasMarkerLine = true
		_, file.marker = reconcile.SplitMarker(resource.KindDAGFile.ID(id), line)
		file.content = strings.Replace(file.content, line, "", 1)
	}
	if match := staleErrorLinePattern.FindStringSubmatch(file.content); match != nil {
		file.staleErrorHash = match[1]
		file.content = strings.Replace(file.content, match[0], "", 1)
	}
	return file
}

// mayDefineDAG reports whether a file that damper did not generate appears to define the DAG f.id.
func (f storedFile) mayDefineDAG() bool {
	mentionsID := strings.Contains(f.content, `"`+f.id+`"`) || strings.Contains(f.content, "'"+f.id+"'") || strings.Contains(f.content, "def "+f.id+"(")
	return !f.hasMarkerLine && mentionsID && strings.Contains(f.content, "airflow")
}

// location contains the current and the target file of one DAG.
type location struct {
	target storedFile
	// misnamed is the DAG's file named ID.py, which the next write renames to target. It is nil if no such file exists.
	misnamed *storedFile
	// occupantID is the ID of another DAG whose misnamed file is at target, or "".
	occupantID string
}

func (d OutputDirectory) locateFile(id, fileName string) location {
	found := location{target: readStoredFile(id, filepath.Join(d.Path, fileName))}
	if fileName == id+moduleSuffix {
		return found
	}
	if found.target.hasMarkerLine && found.target.marker == nil {
		if occupant := readStoredFile(strings.TrimSuffix(fileName, moduleSuffix), found.target.path); occupant.marker != nil {
			found.occupantID = occupant.id
			found.target = storedFile{id: id, path: occupant.path}
		}
	}
	// Any other ID.py is a user module, which the DAG's tasks may import.
	if misnamedFile := readStoredFile(id, filepath.Join(d.Path, id+moduleSuffix)); misnamedFile.marker != nil || !found.target.exists && misnamedFile.mayDefineDAG() {
		found.misnamed = &misnamedFile
	}
	return found
}

// selectLiveFile returns the file that the declaration is compared with.
func (l location) selectLiveFile() storedFile {
	if l.misnamed != nil && !l.target.exists && l.target.err == nil {
		return *l.misnamed
	}
	return l.target
}

// hasDuplicateWithOtherOwner reports whether both files exist, and have different owners.
func (l location) hasDuplicateWithOtherOwner() bool {
	return l.misnamed != nil && l.target.exists && (l.target.marker == nil || l.target.marker.Owner != l.misnamed.marker.Owner)
}
