package alerts

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/poll"
)

const (
	// maxQueueLength is the capacity of one receiver's queue.
	maxQueueLength = 5000
	// maxEventAge limits both the time that an event stays queued and the lookback after downtime.
	maxEventAge          = 7 * 24 * time.Hour
	maxDecompressedBytes = 256 << 20
)

// persistentState is the state that must persist across restarts. Its JSON is a stored format.
type persistentState struct {
	RunCursor    poll.Cursor              `json:"runs,omitzero"`
	TaskCursor   poll.Cursor              `json:"tasks,omitzero"`
	SeenEvents   poll.SeenSet[string]     `json:"seen"`   // keyed by event ID
	FiringAlerts map[string]firingAlert   `json:"open"`   // keyed by subject
	Queues       map[string][]queuedEvent `json:"queues"` // keyed by receiver name
}

// firingAlert is the latest event of an unresolved alert.
type firingAlert struct {
	model.Event // embedded to flatten the JSON
	// NotifiedReceivers must also receive the resolution.
	NotifiedReceivers []string `json:"told"`
}

type queuedEvent struct {
	model.Event           // embedded to flatten the JSON
	QueuedAt    time.Time `json:"since"`
}

func newPersistentState() *persistentState {
	return &persistentState{SeenEvents: poll.SeenSet[string]{}, FiringAlerts: map[string]firingAlert{}, Queues: map[string][]queuedEvent{}}
}

// Clone returns a copy that shares no map or queue with s.
func (s *persistentState) Clone() *persistentState {
	stateCopy := *s
	stateCopy.SeenEvents = maps.Clone(s.SeenEvents)
	stateCopy.FiringAlerts = maps.Clone(s.FiringAlerts)
	stateCopy.Queues = map[string][]queuedEvent{}
	for receiverName, queue := range s.Queues {
		stateCopy.Queues[receiverName] = slices.Clone(queue)
	}
	return &stateCopy
}

func (s *persistentState) isEmpty() bool {
	return s.RunCursor.IsZero() && len(s.FiringAlerts) == 0 && len(s.Queues) == 0
}

// enqueueEvent appends event to a queue. If the queue is full, it first evicts the oldest notice, or else the oldest event.
func (s *persistentState) enqueueEvent(receiverName string, event model.Event) (evicted bool) {
	queue := s.Queues[receiverName]
	evicted = len(queue) >= maxQueueLength
	if evicted {
		index := max(0, slices.IndexFunc(queue, func(queueEntry queuedEvent) bool { return queueEntry.Status == model.StatusNotice }))
		queue = slices.Delete(queue, index, index+1)
	}
	s.Queues[receiverName] = append(queue, queuedEvent{Event: event, QueuedAt: time.Now().UTC().Truncate(time.Second)})
	return evicted
}

// removeEvents removes the events for which match returns true from a queue, and returns their count.
func (s *persistentState) removeEvents(receiverName string, match func(queuedEvent) bool) int {
	oldLength := len(s.Queues[receiverName])
	queue := slices.DeleteFunc(s.Queues[receiverName], match)
	if len(queue) == 0 {
		delete(s.Queues, receiverName)
	} else {
		s.Queues[receiverName] = queue
	}
	return oldLength - len(queue)
}

// addSeenEvent records the ID of event. It returns false for a duplicate.
func (s *persistentState) addSeenEvent(event model.Event) bool {
	return s.SeenEvents.Add(event.ID, event.Time, time.Now())
}

// pruneSeenEvents removes the IDs of events that no cursor in use accepts.
func (s *persistentState) pruneSeenEvents() {
	cursorsInUse := slices.DeleteFunc([]poll.Cursor{s.RunCursor, s.TaskCursor}, poll.Cursor.IsZero)
	s.SeenEvents.Prune(time.Now(), pollPolicy, cursorsInUse...)
}

// mergeControllerEvents copies from source the controller events that are newer than cutoff.
func (s *persistentState) mergeControllerEvents(source *persistentState, cutoff time.Time) {
	for subject, alert := range source.FiringAlerts {
		if alert.IsFromController() && alert.Time.After(cutoff) {
			s.FiringAlerts[subject] = alert
		}
	}
	for receiverName, queue := range source.Queues {
		for _, queueEntry := range queue {
			if queueEntry.IsFromController() && queueEntry.Time.After(cutoff) {
				s.Queues[receiverName] = append(s.Queues[receiverName], queueEntry)
			}
		}
	}
}

// reduceSize drops the older half of the longest queue, or else all seen IDs. It returns false if the state has no
// queued events and no seen IDs.
func (s *persistentState) reduceSize() bool {
	longestName := ""
	for receiverName, queue := range s.Queues {
		if len(queue) > len(s.Queues[longestName]) {
			longestName = receiverName
		}
	}
	if queue := s.Queues[longestName]; len(queue) > len(s.SeenEvents)/4 {
		s.Queues[longestName] = queue[(len(queue)+1)/2:]
		return true
	}
	hadSeenEvents := len(s.SeenEvents) > 0
	clear(s.SeenEvents)
	return hadSeenEvents
}

func encodeState(state *persistentState) []byte {
	stateData, _ := json.Marshal(state) // every field is serialisable
	return stateData
}

// measureStoredSize returns the size of stateData in an opaque table, without the record's constant header.
func measureStoredSize(stateData []byte) int {
	var gzipBuffer bytes.Buffer
	writer := gzip.NewWriter(&gzipBuffer)
	_, _ = writer.Write(stateData) // writing to memory cannot fail
	_ = writer.Close()
	return base64.StdEncoding.EncodedLen(gzipBuffer.Len())
}

func decodeState(record stateRecord) (*persistentState, error) {
	state := newPersistentState()
	if len(record.State) > 0 {
		return state, json.Unmarshal(record.State, state)
	}
	reader, err := gzip.NewReader(bytes.NewReader(record.Format1State))
	if err != nil {
		return nil, err
	}
	return state, json.NewDecoder(io.LimitReader(reader, maxDecompressedBytes)).Decode(state)
}
