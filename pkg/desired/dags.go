package desired

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/schedule"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// pauseRuleKeys are the keys of a DAG that appear in no generated Python.
var pauseRuleKeys = []string{"paused", "during", "drift", "protect"}

// DAG is a pause rule for the DAGs that its key matches: an ID, a glob, or "tag:NAME". With `tasks`, it also defines a DAG.
// Without them, its other settings are for the hand-written DAG of that ID.
type DAG struct {
	Origin `yaml:",inline"`
	// Paused is the desired pause state. The scheduler creates no runs of a paused DAG.
	Paused *bool `yaml:"paused"`
	// During overrides the pause state in time windows. The first open window takes precedence.
	During []DAGWindow `yaml:"during"`

	Model `yaml:",inline"`
}

// DAGWindow is a time window that overrides the pause state of DAGs.
type DAGWindow struct {
	schedule.Window `yaml:",inline"`
	// Paused is the pause state while the window is open.
	Paused bool `yaml:"paused"`
}

// PausedAt returns the declared pause state at now. ok is false if the rule declares none.
func (d *DAG) PausedAt(now time.Time) (isPaused, ok bool) {
	if window, isOpen := schedule.FindOpenWindow(d.During, now); isOpen {
		return window.Paused, true
	}
	return d.Paused != nil && *d.Paused, d.Paused != nil
}

// IsPattern reports whether the rule's key is a glob or a tag rather than an ID.
func (d *DAG) IsPattern() bool {
	return resource.IsGlob(d.Name) || strings.HasPrefix(d.Name, resource.TagPrefix)
}

// DecodeNode decodes and validates a DAG, which must have tasks, settings or a pause state.
func (d *DAG) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if node.IsScalar() {
		decoder.Errorf(node.Pos, "expected a map such as {paused: false}")
		return
	}
	d.node = node
	if !decodeAirflowArgs(decoder, node, d) {
		return
	}
	d.hasSettings = declaresSettings(node)
	if node.Get("tasks") != nil && len(d.Tasks) == 0 {
		decoder.Errorf(findValuePos(node, "tasks"), "`tasks` needs at least one task; omit it for a hand-written DAG")
	}
	if !d.hasSettings || len(d.During) > 0 {
		decoder.Require(node, "paused")
	}
}

// declaresSettings reports whether node, an entry of `dags`, is more than a pause rule.
func declaresSettings(node *yamlnode.Node) bool {
	return slices.ContainsFunc(node.Keys(), func(key string) bool { return !slices.Contains(pauseRuleKeys, key) })
}

// SetKey records and validates the rule's ID, glob or tag.
func (d *DAG) SetKey(decoder *yamlnode.Decoder, field yamlnode.Field) {
	d.setAirflowName(decoder, field, maxIDLength)
	switch {
	case resource.IsMalformedGlob(d.Name):
		decoder.Errorf(field.Pos, "the glob has an unclosed [ or ends in a backslash")
	case d.Name == resource.TagPrefix:
		decoder.Errorf(field.Pos, `expected a tag name, as in "tag:production"`)
	case !d.IsPattern() && !isValidAirflowID(d.Name):
		decoder.Errorf(field.Pos, `a DAG ID may contain only letters, digits, _, . and -; a rule may also be a glob or "tag:NAME"`)
	}
}

// DecodeNode decodes and validates a window.
func (w *DAGWindow) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	if decoder.DecodeFields(node, w) {
		validateWindow(decoder, node, w.Window, "paused")
	}
}

// CountPauseRules returns the number of entries of DAGs that declare a pause state.
func (s *State) CountPauseRules() int {
	ruleCount := 0
	for _, dag := range s.DAGs {
		if dag.Paused != nil {
			ruleCount++
		}
	}
	return ruleCount
}

// FindDAGRule returns the rule that determines the pause state of the DAG with
// id and tags at s.Now, or nil. The order of precedence is ID, tag, longer glob,
// shorter glob. Among rules of equal precedence, a rule with `paused: true` is selected.
func (s *State) FindDAGRule(id string, tags []string) (rule *DAG, isPaused bool) {
	if exactRule := s.DAGs[id]; exactRule != nil {
		if isPaused, ok := exactRule.PausedAt(s.Now); ok {
			return exactRule, isPaused
		}
	}
	for _, candidate := range s.patternRules {
		if rule != nil && (isPaused || candidate.computePrecedence() < rule.computePrecedence()) {
			break
		}
		if !candidate.Matches(id, tags) {
			continue
		}
		candidatePaused, ok := candidate.PausedAt(s.Now)
		if ok && (rule == nil || candidatePaused) {
			rule = candidate
			isPaused = candidatePaused
		}
	}
	return rule, isPaused
}

// Matches reports whether the rule's key matches the DAG with id and tags. Another rule may take precedence.
func (d *DAG) Matches(id string, tags []string) bool {
	return resource.MatchDAGPattern(d.Name, id, tags)
}

func (d *DAG) computePrecedence() int {
	if strings.HasPrefix(d.Name, resource.TagPrefix) {
		return math.MaxInt
	}
	return len(d.Name)
}

// indexDAGRules collects the windows of all rules, and sorts the glob and tag rules by precedence.
func (s *State) indexDAGRules() {
	for _, rule := range s.DAGs {
		if rule.IsPattern() {
			s.patternRules = append(s.patternRules, rule)
		}
		for _, window := range rule.During {
			s.windows = append(s.windows, window.Window)
		}
	}
	slices.SortFunc(s.patternRules, func(a, b *DAG) int {
		return cmp.Or(cmp.Compare(b.computePrecedence(), a.computePrecedence()), cmp.Compare(a.Name, b.Name))
	})
}
