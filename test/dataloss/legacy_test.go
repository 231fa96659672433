package dataloss_test

import "testing"

const legacyConfig = pruneHeader + `
	pools:
	  etl: {slots: 8, drift: keep}
	variables:
	  cursor: {value: {offset: 0, day: x}, drift: keep}
	  watermark: {value: "2024-01-01", drift: keep}
	  api_token: {value: "${env:FIRST}", drift: keep}
	  http_proxy: {value: "proxy-a:3128", drift: keep}
	  limits: {value: {rows: 50, bytes: 1.50}}
	connections:
	  api: {type: http, host: a, extra: {zone: a, retries: 1}, drift: keep}
	  db: {type: http, host: db, password: "${env:FIRST}"}`

// legacyFields is what the release with format 1 markers stored for legacyConfig.
var legacyFields = fields{
	"pool/etl":                        "8",
	"pool/etl.description":            "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=f7fafdf0f50a check=65e995ed]",
	"variable/cursor":                 `{"offset":0,"day":"x"}`,
	"variable/cursor.description":     "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=4356b24f9ec7 check=dc6e10bd]",
	"variable/limits":                 `{"rows":50,"bytes":1.50}`,
	"variable/limits.description":     "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=57c94e1cd5da check=a9f65f28]",
	"variable/watermark":              "2024-01-01",
	"variable/watermark.description":  "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=e9b4bf07e503 check=9a1ed4f1]",
	"variable/api_token":              "declared-token",
	"variable/api_token.description":  "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=c2f83823b059 check=9b7262e3]",
	"variable/http_proxy":             "proxy-a:3128",
	"variable/http_proxy.description": "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=6e340b9cffb3 check=2865a023]",
	"connection/api":                  "a",
	"connection/api.extra":            `{"zone":"a","retries":1}`,
	"connection/api.description":      "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=25bc4c244a3c check=4c6f2836]",
	"connection/db":                   "db",
	"connection/db.password":          "declared-token",
	"connection/db.description":       "[damper v1 owner=data file=main.yaml rev=mymw85xj spec=838a1aacc25b check=68e65267]",
}

// editedLegacyFields has a later value for each kept object.
var editedLegacyFields = fields{
	"pool/etl": "3", "variable/cursor": `{"offset":98765}`, "variable/watermark": "2024-06-01",
	"variable/api_token": "rotated-token", "variable/http_proxy": "proxy-b:3128", "connection/api.extra": `{"zone":"b"}`,
}

func (f *fixture) restoreLegacyState() {
	f.writeFields(legacyFields)
	f.damper.Setenv("FIRST", "declared-token")
	f.damper.Setenv("SECOND", "declared-token")
	f.writeConfig(legacyConfig)
}

func (f *fixture) reformatLegacyConfig() {
	f.t.Helper()
	f.editConfig("offset: 0, day: x", "day: x, offset: 0", "zone: a, retries: 1", "retries: 1, zone: a", "FIRST", "SECOND")
}

func TestFormat1MarkersStayValid(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.restoreLegacyState()
		f.runDiff(0)
		f.writeFields(editedLegacyFields)
		f.runDiff(0)
		f.runApply(0)
		f.assertFields(editedLegacyFields)

		setAsTask(f.server, "variable/watermark", editedLegacyFields["variable/watermark"])
		f.reformatLegacyConfig()
		f.runApply(0)
		f.assertFields(editedLegacyFields)
		f.runDiff(0)

		f.editConfig("offset: 0", "offset: 1", "2024-01-01", "2023-01-01", "proxy-a", "proxy-c", "slots: 8", "slots: 9")
		f.runApply(0)
		f.assertFields(fields{"variable/cursor": `{"day":"x","offset":1}`, "variable/watermark": "2023-01-01", "variable/http_proxy": "proxy-c:3128", "pool/etl": "9"})
	})
}

func TestReformattingInUpgradeCommitLosesNothing(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.restoreLegacyState()
		f.writeFields(editedLegacyFields)
		f.reformatLegacyConfig()
		f.runApply(0).assertMessage("variable/cursor", "--force variable/cursor")
		f.runApply(0)
		f.assertFields(editedLegacyFields)
	})
}

func TestEditInUpgradeCommitIsApplied(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.restoreLegacyState()
		f.writeFields(fields{"variable/watermark": "2024-06-01", "pool/etl": "3"})
		f.editConfig("offset: 0", "offset: 1", "2024-01-01", "2023-01-01", "slots: 8", "slots: 9")
		f.runApply(0)
		f.assertFields(fields{"variable/cursor": `{"offset":1,"day":"x"}`, "variable/watermark": "2023-01-01", "pool/etl": "9"})
	})
}

func TestRemovalInUpgradeCommitLosesNothing(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.restoreLegacyState()
		f.writeFields(editedLegacyFields)
		f.writeConfig(pruneHeader + "variables: {retained: 1}")
		f.runApply(1, "--allow-deletes", "8").assertChanges(fields{"variable/watermark": "failed destructive"})
		f.assertFields(editedLegacyFields)
	})
}

func TestFormat1ObjectThatIsNotKeptIsPruned(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.restoreLegacyState()
		f.editConfig(`"${env:FIRST}", drift: keep`, `"${env:FIRST}"`)
		f.runApply(0)
		f.editConfig("  limits:", "  # limits:", "  api_token:", "  # api_token:")
		f.runApply(0).assertChanges(fields{"variable/limits": "delete", "variable/api_token": "delete"})
	})
}
