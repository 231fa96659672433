package holds

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// A record has the lowest format that can represent it, so that replicas of an earlier release can still end an ordinary hold.
const (
	baseRecordFormat = 1
	recordFormat     = 2 // adds drains and resizes
)

// record is the stored form of a hold, keyed by its ID. Operators may also write it as
// one line of text: a duration or a time, an optional --pause, --drain or --slots N, and the reason.
type record struct {
	Until string `json:"until,omitempty"`
	// Duration starts when a damper process that may write first reads the record.
	Duration string `json:"for,omitempty"`
	Reason   string `json:"reason,omitempty"`
	By       string `json:"by,omitempty"`
	Pause    bool   `json:"pause,omitempty"`
	// Drain implies Pause.
	Drain bool `json:"drain,omitempty"`
	Slots *int `json:"slots,omitempty"`

	// IsFrozen is true once the DAGs have been paused. DAGsToResume lists those that were unpaused before.
	IsFrozen     bool     `json:"frozen,omitempty"`
	DAGsToResume []string `json:"resume,omitempty"`
	// UnconfirmedDAGs is the part of DAGsToResume whose pause may not have been written yet.
	UnconfirmedDAGs []string `json:"pausing,omitempty"`
	// SeenDAGs lists all matching DAGs, so that one that is deployed later is recognised. It is valid if TracksDAGs is true.
	SeenDAGs   []string `json:"seen,omitempty"`
	TracksDAGs bool     `json:"tracks,omitempty"`
	// PauseBatches has the position in the audit log after each batch of pauses. A later pause is an operator's.
	PauseBatches []pauseBatch `json:"batches,omitempty"`
	// DrainingDAGs had an active run when the drain was to pause them.
	DrainingDAGs []string `json:"draining,omitempty"`

	// IsResized is true once the pools have been set to Slots. Resizes has their original slots.
	IsResized bool        `json:"resized,omitempty"`
	Resizes   PoolResizes `json:"pools,omitempty"`

	// BackupOf is set only in a backup record. It names the hold whose DAGsToResume and Resizes the record copies.
	BackupOf string `json:"backup_of,omitempty"`
}

type pauseBatch struct {
	DAGs        []string `json:"dags"`
	LastEventID int64    `json:"last_event"`
}

// encode returns a text that is equal for equal records.
func (r *record) encode() string {
	text, _ := json.Marshal(r) // strings and numbers always marshal
	return string(text)
}

// hasWritesToUndo reports whether the end of the hold must resume DAGs or restore pools.
func (r *record) hasWritesToUndo() bool { return len(r.DAGsToResume)+len(r.Resizes) > 0 }

// inheritDAGs adds dagIDs to DAGsToResume, with the positions in the audit log that source has for them.
func (r *record) inheritDAGs(source record, dagIDs []string) {
	r.DAGsToResume = mergeSorted(r.DAGsToResume, dagIDs)
	lastEventByDAG := r.indexLastEvents()
	for _, batch := range source.PauseBatches {
		batch.DAGs = slices.DeleteFunc(intersect(batch.DAGs, dagIDs), func(dagID string) bool { return lastEventByDAG[dagID] >= batch.LastEventID })
		if len(batch.DAGs) > 0 {
			r.PauseBatches = append(slices.Clip(r.PauseBatches), batch)
		}
	}
}

// indexLastEvents returns, for each DAG to resume, the last audit event of its newest batch, if that is known.
func (r *record) indexLastEvents() map[string]int64 {
	lastEventByDAG := map[string]int64{}
	for _, batch := range r.PauseBatches {
		for _, dagID := range batch.DAGs {
			if containsSorted(r.DAGsToResume, dagID) && batch.LastEventID > lastEventByDAG[dagID] {
				lastEventByDAG[dagID] = batch.LastEventID
			}
		}
	}
	return lastEventByDAG
}

const timestampExpression = `(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d:\d\d)`

var (
	timestampPattern  = regexp.MustCompile(`(?i)^` + timestampExpression + `$`)
	textRecordPattern = regexp.MustCompile(`(?is)^(?:(?:--)?for\s+|until\s+)?(?:(?P<until>` + timestampExpression + `)|(?P<for>[\d.a-z]+))(?:[\s,:;]+(?P<reason>.*))?$`)
	pauseFlagPattern  = regexp.MustCompile(`(?i)(^|\s)--pause(\s|$)`)
	drainFlagPattern  = regexp.MustCompile(`(?i)(^|\s)--drain(\s|$)`)
	slotsFlagPattern  = regexp.MustCompile(`(?i)(?:^|\s)--slots(?:[\s=]+(\S*)|$)`)

	errInvalidExpiry = errors.New(`expected a duration or an expiry time, then a reason, as in "2h disk full" or "2030-01-31 18:00 UTC disk full"`)
	errMasked        = errors.New(`the value is masked by Airflow because of the variable's name; put the duration and the reason in its description, as in "2h disk full"`)
)

// decodeRecord returns the value of stored if it is valid JSON, and otherwise parses its text form.
func decodeRecord(stored store.Record[record]) (record, error) {
	text := strings.Trim(stored.Text, "\ufeff \t\r\n\"'")
	isMasked := text == airflow.Mask || strings.Contains(stored.Value.Until+stored.Value.Duration, airflow.Mask)
	switch {
	case errors.Is(stored.Err, store.ErrNewerFormat):
		return stored.Value, store.ErrNewerFormat
	case (isMasked || text == "") && stored.Description != "":
		text = strings.TrimSpace(stored.Description)
	case isMasked:
		return stored.Value, errMasked
	case stored.Err == nil:
		return stored.Value, nil
	}
	match := textRecordPattern.FindStringSubmatch(text)
	if match == nil {
		return stored.Value, errInvalidExpiry
	}
	getGroup := func(name string) string { return match[textRecordPattern.SubexpIndex(name)] }
	value := record{Until: getGroup("until"), Duration: getGroup("for")}
	err := value.parseFlags(getGroup("reason"))
	return value, err
}

// parseFlags sets the fields of the flags in text, and Reason to the remaining text.
func (r *record) parseFlags(text string) error {
	r.Pause = pauseFlagPattern.MatchString(text)
	r.Drain = drainFlagPattern.MatchString(text)
	if match := slotsFlagPattern.FindStringSubmatch(text); match != nil {
		slots, err := strconv.Atoi(match[1])
		if err != nil {
			return errors.New(`--slots needs a whole number, as in "2h --slots 4 warehouse is slow"`)
		}
		r.Slots = &slots
	}
	for _, pattern := range []*regexp.Regexp{pauseFlagPattern, drainFlagPattern, slotsFlagPattern} {
		text = pattern.ReplaceAllString(text, " ")
	}
	r.Reason = strings.TrimSpace(text)
	return nil
}

// parseExpiry requires Until to have a time zone, because a wrong default could end the hold hours early.
func (r *record) parseExpiry(now time.Time) (time.Time, error) {
	if duration, err := yamlnode.ParseDuration(r.Duration); err == nil && duration > 0 {
		return now.Add(duration), nil
	}
	match := timestampPattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(r.Until)))
	if match == nil || r.Duration != "" {
		return time.Time{}, errInvalidExpiry
	}
	date, hourMinute, seconds, zone := match[1], match[2], match[3], match[4]
	expiresAt, err := time.Parse(time.RFC3339, date+"T"+hourMinute+cmp.Or(seconds, ":00")+strings.Replace(zone, "UTC", "Z", 1))
	if err != nil {
		return time.Time{}, errInvalidExpiry
	}
	return expiresAt, nil
}
