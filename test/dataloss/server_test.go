// Package dataloss_test verifies that damper loses no value that its configuration cannot recreate. The tests
// of the built binary run on the fakes and, with the build tag "live", on the real servers.
package dataloss_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

const (
	// absent is the value of a field of an object that does not exist.
	absent         = "(absent)"
	lockPoolPrefix = "damper.lock."
)

// database gives direct access to what an Airflow stores, without masking or audit events.
//
// A path is an object's ID and a column, such as "connection/db.password". The ID alone
// selects the value of a variable, the slots of a pool, the host of a connection or the pause state of a DAG.
type database interface {
	baseURL() string
	majorVersion() int
	readField(path string) string
	// writeField creates the object if necessary, and preserves its other fields, as an edit in the UI does.
	writeField(path, value string)
	// expireApplyLock removes the lock that a killed damper has left, so that the next process need not wait for its
	// timeout.
	expireApplyLock()
}

var defaultColumns = map[string]string{"variable": "val", "pool": "slots", "connection": "host", "dag": "is_paused"}

func splitPath(path string) (kind, name, column string) {
	kind, remainder, _ := strings.Cut(path, "/")
	name, column, hasColumn := strings.Cut(remainder, ".")
	if !hasColumn {
		column = defaultColumns[kind]
	}
	return kind, name, column
}

// setAsTask sets a variable as a task does, which erases its description and thus its marker.
func setAsTask(server database, id, value string) {
	server.writeField(id, value)
	server.writeField(id+".description", "")
}

type databaseFactories map[string]func(*testing.T) database

var (
	fakeFactories = databaseFactories{
		"fake2": func(t *testing.T) database { return fakeDatabase{airflowtest.New(t, 2)} },
		"fake3": func(t *testing.T) database { return fakeDatabase{airflowtest.New(t, 3)} },
	}
	liveFactories databaseFactories
)

type fakeDatabase struct{ *airflowtest.Server }

func (f fakeDatabase) baseURL() string   { return f.URL }
func (f fakeDatabase) majorVersion() int { return f.Major }

// fakeRow is a copy of a stored object. save stores the changes made through columns.
type fakeRow struct {
	exists  bool
	columns map[string]*string
	save    func()
}

func (f fakeDatabase) loadRow(kind, name string) fakeRow {
	switch kind {
	case "variable":
		variable, exists := f.Variable(name)
		variable.Key = name
		return fakeRow{exists, map[string]*string{"val": &variable.Value, "description": &variable.Description}, func() { f.SetVariables(variable) }}
	case "pool":
		pool, exists := f.Pool(name)
		pool.Name = name
		slots := strconv.Itoa(pool.Slots)
		return fakeRow{exists, map[string]*string{"slots": &slots, "description": &pool.Description}, func() {
			pool.Slots, _ = strconv.Atoi(slots)
			f.SetPools(pool)
		}}
	case "connection":
		connection, exists := f.Connection(name)
		if !exists {
			connection = airflowtest.Connection{ID: name, Type: "http"}
		}
		columns := map[string]*string{"host": &connection.Host, "password": &connection.Password, "extra": &connection.Extra, "description": &connection.Description}
		return fakeRow{exists, columns, func() { f.SetConnections(connection) }}
	}
	dag, exists := f.DAG(name)
	pausedText := strconv.FormatBool(dag.Paused)
	return fakeRow{exists, map[string]*string{"is_paused": &pausedText}, func() { f.SetDAGs(airflowtest.DAG{ID: name, Paused: pausedText == "true"}) }}
}

func (f fakeDatabase) readField(path string) string {
	kind, name, column := splitPath(path)
	row := f.loadRow(kind, name)
	if !row.exists {
		return absent
	}
	return *row.columns[column]
}

func (f fakeDatabase) writeField(path, value string) {
	kind, name, column := splitPath(path)
	row := f.loadRow(kind, name)
	*row.columns[column] = value
	row.save()
}

func (f fakeDatabase) expireApplyLock() {
	for _, pool := range f.Pools() {
		if strings.HasPrefix(pool.Name, lockPoolPrefix) {
			f.RemovePools(pool.Name)
		}
	}
}
