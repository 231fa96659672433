package desired

import (
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// At returns a shallow copy of the state whose windows are evaluated at now.
func (s *State) At(now time.Time) *State {
	state := *s
	state.Now = now
	return &state
}

// NextWindowTransition returns the next time at which a window may open or close, or the zero time.
func (s *State) NextWindowTransition() time.Time {
	var nextTransition time.Time
	for _, window := range s.windows {
		nextTransition = schedule.Earliest(nextTransition, window.NextWindowTransition(s.Now))
	}
	return nextTransition
}

// validateWindow checks a decoded window. settingKey is the required key that the window overrides.
func validateWindow(decoder *yamlnode.Decoder, node *yamlnode.Node, window schedule.Window, settingKey string) {
	decoder.Require(node, "from", "until", settingKey)
	if node.Has("until") && len(window.Until) == 0 {
		decoder.Errorf(node.Get("until").Pos, "`until` is empty, so the window would never close")
	}
	if slices.ContainsFunc(window.Until, func(until schedule.Cron) bool { return until.String() == window.From.String() }) {
		decoder.Errorf(node.Pos, "`from` and `until` are the same, so the window would never open")
	}
}
