package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/secret"
)

// omittedFields lists, as TYPE.FIELD, the fields that Nomad stores but does not name in a plan. It reports a change
// to one as no change, or as an edit of the enclosing block, which a scaling block also causes. Comparing every
// field here is not possible, because the server adds constraints, identities and sidecars to a job.
// TestEveryJobFieldIsApplied in test/nomad verifies that the list is complete.
var omittedFields = []string{
	"ChangeScript.RunOnFirstRender",
	"ConsulSidecarService.Tags",
	"ConsulUpstream.Config",
	"Job.Spreads",
	"Job.Update",
	"NUMAResource.Devices",
	"NetworkResource.CIDR",
	"NetworkResource.IP",
	"NetworkResource.MBits",
	"RequestedDevice.Affinities",
	"RequestedDevice.Constraints",
	"ServiceCheck.Args",
	"SidecarTask.KillTimeout",
	"SidecarTask.ShutdownDelay",
	"Task.CSIPluginConfig",
	"Task.Lifecycle",
	"Task.RestartPolicy",
	"Task.ScalingPolicies",
	"TaskGroup.MaxRunDuration",
	"TaskGroup.Spreads",
	"UpdateStrategy.Stagger",
	"WorkloadIdentity.ExtraClaims",
}

// unorderedFields lists the slices whose order has no effect, and which Nomad's plan compares as sets.
var unorderedFields = []string{"Job.Affinities", "Job.Constraints", "Job.Datacenters", "Job.TaskGroups"}

// addOmittedEdits adds the differences that Nomad's plan does not name: those in omittedFields, in the order
// of a list, and in the type or emptiness of a map's value. They replace the unnamed edit of an enclosing block.
func (c *editCollector) addOmittedEdits(desiredJob, live *api.Job) {
	canonical := normalizeJob(jobspec.Canonicalize(desiredJob))
	stored := normalizeJob(jobspec.CloneJob(live))
	if desiredJob.Update == nil && stored.Update == nil { // before Nomad 1.11, a system job has no default
		canonical.Update = nil
	}
	planEdits := c.edits
	c.edits = nil
	c.compareBlocks("", reflect.ValueOf(stored), reflect.ValueOf(canonical))
	omittedEdits := slices.DeleteFunc(c.edits, func(omitted edit) bool {
		return slices.ContainsFunc(planEdits, func(e edit) bool { return !e.isUnnamed && e.path == omitted.path })
	})
	planEdits = slices.DeleteFunc(planEdits, func(e edit) bool {
		// Below the innermost labelled block, Nomad's plan and the API package name blocks differently.
		blockPath := e.path[:strings.LastIndex(e.path, "]")+1]
		return e.isUnnamed && slices.ContainsFunc(omittedEdits, func(omitted edit) bool { return strings.HasPrefix(omitted.path, blockPath) })
	})
	c.edits = slices.Concat(planEdits, omittedEdits)
}

// normalizeJob gives the omitted fields that the server rewrites one form, and returns job.
func normalizeJob(job *api.Job) *api.Job {
	// Nomad stores the rest of a job's update block only in its groups.
	if update := job.Update; update != nil && *cmp.Or(update.MaxParallel, new(0)) > 0 {
		job.Update = &api.UpdateStrategy{Stagger: update.Stagger, MaxParallel: update.MaxParallel}
	} else {
		job.Update = nil
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for i, policy := range task.ScalingPolicies {
				task.ScalingPolicies[i] = &api.ScalingPolicy{
					Type:    cmp.Or(policy.Type, api.ScalingPolicyTypeHorizontal),
					Enabled: cmp.Or(policy.Enabled, new(true)),
					Min:     policy.Min,
					Max:     policy.Max,
					Policy:  policy.Policy,
				}
			}
		}
	}
	return job
}

// compareBlocks compares two structs of one type. Nomad's plan names a block that only one job has.
func (c *editCollector) compareBlocks(prefix string, live, desired reflect.Value) {
	live, desired = reflect.Indirect(live), reflect.Indirect(desired)
	if live.Kind() != reflect.Struct || desired.Kind() != reflect.Struct {
		return
	}
	if liveProxy, ok := reflect.TypeAssert[api.ConsulProxy](live); ok {
		desiredProxy, _ := reflect.TypeAssert[api.ConsulProxy](desired)
		c.compareExposeBlocks(prefix+"expose", liveProxy.Expose, cmp.Or(desiredProxy.Expose, desiredProxy.ExposeConfig))
	}
	for field, liveValue := range live.Fields() {
		desiredValue := desired.FieldByIndex(field.Index)
		qualifiedName := live.Type().Name() + "." + field.Name
		switch {
		case slices.Contains(omittedFields, qualifiedName):
			c.addScalarDiffs(flattenField(prefix, field, liveValue), flattenField(prefix, field, desiredValue), isAnyDifference)
		case field.Type.Kind() == reflect.Map && field.Type.Elem().Kind() == reflect.Pointer:
			for _, key := range slices.SortedFunc(desiredValue.Seq(), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
				c.compareBlocks(prefix+getBlockName(field)+"["+key.String()+"].", liveValue.MapIndex(key), desiredValue.MapIndex(key))
			}
		case field.Type.Kind() == reflect.Map:
			c.addScalarDiffs(flattenField(prefix, field, liveValue), flattenField(prefix, field, desiredValue), isInvisibleAsText)
		case field.Type.Kind() == reflect.Slice:
			if !slices.Contains(unorderedFields, qualifiedName) && isReordered(liveValue, desiredValue) {
				c.addIfChanged(prefix+jobspec.SnakeCase(field.Name), "(live order)", "(declared order)")
			}
			c.compareBlockLists(prefix+getBlockName(field), liveValue, desiredValue)
		default:
			c.compareBlocks(prefix+jobspec.SnakeCase(field.Name)+".", liveValue, desiredValue)
		}
	}
}

// compareExposeBlocks adds an edit for an expose block without paths that only one job has.
func (c *editCollector) compareExposeBlocks(path string, live, desired *api.ConsulExposeConfig) {
	isEmpty := func(block *api.ConsulExposeConfig) bool { return block != nil && len(block.Paths)+len(block.Path) == 0 }
	switch {
	case live == nil && isEmpty(desired):
		c.edits = append(c.edits, edit{path: path, newValue: secret.Plain("{}")})
	case desired == nil && isEmpty(live):
		c.edits = append(c.edits, edit{path: path, oldValue: secret.Plain("{}")})
	}
}

// compareBlockLists pairs blocks by label. A block without one, or with one that the server interpolates, is paired by index.
func (c *editCollector) compareBlockLists(path string, live, desired reflect.Value) {
	liveLabels := listElementKeys(live, getBlockLabel)
	desiredLabels := listElementKeys(desired, getBlockLabel)
	for i, label := range desiredLabels {
		liveIndex := slices.Index(liveLabels, label)
		isUnique := label != "" && !slices.Contains(desiredLabels[:i], label) && !slices.Contains(desiredLabels[i+1:], label)
		if live.Len() == desired.Len() && (!isUnique || liveIndex < 0 && !slices.Contains(desiredLabels, liveLabels[i])) {
			liveIndex = i
		} else if !isUnique || liveIndex < 0 {
			continue
		}
		if label == "" || c.containsSecret("", &api.FieldDiff{Name: "Name", New: label}) {
			label = strconv.Itoa(i)
		}
		c.compareBlocks(path+"["+label+"].", live.Index(liveIndex), desired.Index(i))
	}
}

// getBlockName returns the singular name of a repeated block.
func getBlockName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
	return cmp.Or(name, jobspec.SnakeCase(field.Name))
}

// getBlockLabel returns the value that identifies a repeated block, or "".
func getBlockLabel(block reflect.Value) string {
	if block = reflect.Indirect(block); block.Kind() != reflect.Struct {
		return ""
	}
	for _, name := range labelFields {
		if label := reflect.Indirect(block.FieldByName(name)); label.IsValid() {
			return label.String()
		}
	}
	return ""
}

func listElementKeys(slice reflect.Value, getKey func(reflect.Value) string) []string {
	keys := make([]string, slice.Len())
	for i := range keys {
		keys[i] = getKey(slice.Index(i))
	}
	return keys
}

// isReordered reports whether live has the elements of desired in another order. It ignores those that the server added.
func isReordered(live, desired reflect.Value) bool {
	getKey := func(element reflect.Value) string {
		encoded, _ := json.Marshal(element.Interface()) // marshalling a part of a job cannot fail
		return cmp.Or(getBlockLabel(element), string(encoded))
	}
	if desired.Len() < 2 {
		return false
	}
	desiredKeys := listElementKeys(desired, getKey)
	liveKeys := slices.DeleteFunc(listElementKeys(live, getKey), func(key string) bool { return !slices.Contains(desiredKeys, key) })
	return !slices.Equal(liveKeys, desiredKeys) && slices.Equal(slices.Sorted(slices.Values(liveKeys)), slices.Sorted(slices.Values(desiredKeys)))
}

// scalarKey locates a scalar as the arguments of convertField do.
type scalarKey struct {
	prefix string
	parent string
	name   string
}

// scalar is a value without children. An empty list, map or block is one too.
type scalar struct {
	text     string
	isString bool
	isEmpty  bool
}

// flattenField returns the scalars in a field's value, under the names that Nomad's plan would use. It omits zero values of struct fields.
func flattenField(prefix string, field reflect.StructField, value reflect.Value) map[scalarKey]scalar {
	scalars := map[scalarKey]scalar{}
	switch indirect := reflect.Indirect(value); {
	case !indirect.IsValid(), indirect.Kind() != reflect.Struct && indirect.IsZero():
	case (indirect.Kind() == reflect.Slice || indirect.Kind() == reflect.Map) && indirect.Len() == 0:
	case field.Name == driverConfigObject && indirect.Kind() == reflect.Map:
		for key, element := range indirect.Seq2() {
			collectScalars(scalars, scalarKey{prefix: prefix + "config.", parent: driverConfigObject, name: key.String()}, element)
		}
	default:
		collectScalars(scalars, scalarKey{prefix: prefix, name: field.Name}, indirect)
	}
	return scalars
}

func collectScalars(scalars map[scalarKey]scalar, key scalarKey, value reflect.Value) {
	countBefore := len(scalars)
	emptyText := "{}"
	switch value.Kind() {
	case reflect.Invalid:
		return
	case reflect.Pointer, reflect.Interface:
		collectScalars(scalars, key, value.Elem())
		return
	case reflect.Struct:
		for field, child := range value.Fields() {
			maps.Copy(scalars, flattenField(formatFieldPath(key.prefix, key.parent, key.name)+".", field, child))
		}
	case reflect.Slice, reflect.Map:
		for index, element := range value.Seq2() {
			collectScalars(scalars, scalarKey{prefix: key.prefix, parent: key.parent, name: fmt.Sprintf("%s[%v]", key.name, index)}, element)
		}
		if value.Kind() == reflect.Slice {
			emptyText = "[]"
		}
	case reflect.String:
		scalars[key] = scalar{text: value.String(), isString: true, isEmpty: value.Len() == 0}
	case reflect.Int64: // not through fmt, because convertField formats a duration
		scalars[key] = scalar{text: strconv.FormatInt(value.Int(), 10)}
	default:
		scalars[key] = scalar{text: fmt.Sprint(value)}
	}
	if len(scalars) == countBefore {
		scalars[key] = scalar{text: emptyText, isEmpty: true}
	}
}

func isAnyDifference(live, desired scalar) bool { return live != desired }

// isInvisibleAsText reports whether two scalars differ, but not when they are compared as text, as Nomad's plan compares them.
func isInvisibleAsText(live, desired scalar) bool {
	isEmptyOrAbsent := func(value scalar) bool { return value.isEmpty || value == scalar{} }
	return live != desired && (live.text == desired.text || isEmptyOrAbsent(live) && isEmptyOrAbsent(desired))
}

func (c *editCollector) addScalarDiffs(live, desired map[scalarKey]scalar, isOmitted func(live, desired scalar) bool) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(live)), maps.Keys(desired))
	slices.SortFunc(keys, func(a, b scalarKey) int { return strings.Compare(a.prefix+a.name, b.prefix+b.name) })
	for _, key := range slices.Compact(keys) {
		liveValue, isLive := live[key]
		desiredValue, isDesired := desired[key]
		if !isOmitted(liveValue, desiredValue) {
			continue
		}
		field := &api.FieldDiff{Type: diffEdited, Name: key.name, Old: liveValue.text, New: desiredValue.text}
		switch {
		case !isLive:
			field.Type = diffAdded
		case !isDesired:
			field.Type = diffDeleted
		case field.Old == field.New && liveValue.isString:
			field.Old = strconv.Quote(field.Old)
		case field.Old == field.New:
			field.New = strconv.Quote(field.New)
		}
		c.addFieldDiffs(key.prefix, key.parent, []*api.FieldDiff{field}, nil)
	}
}
