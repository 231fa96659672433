package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/secret"
)

// The types of a node in Nomad's diff.
const (
	diffNone    = "None"
	diffAdded   = "Added"
	diffDeleted = "Deleted"
	diffEdited  = "Edited"
)

// labelFields are the fields whose values identify a repeated block.
var labelFields = []string{"Name", "Label", "DestPath"}

// edit is one difference between the live job and the declared job.
type edit struct {
	path       string
	oldValue   secret.Text // zero if the field is absent
	newValue   secret.Text // zero if the field is absent
	countGroup string      // the group's name, if the field is a group's count
	isUnnamed  bool        // path is that of a block in which Nomad reports a change without a field
}

func (e edit) isSecret() bool { return e.oldValue.IsSecret() || e.newValue.IsSecret() }

func newCountEdit(group string, oldCount, newCount int) edit {
	return edit{
		path:       "group[" + group + "].count",
		oldValue:   secret.Plain(strconv.Itoa(oldCount)),
		newValue:   secret.Plain(strconv.Itoa(newCount)),
		countGroup: group,
	}
}

// editCollector flattens Nomad's diff, which holds secrets in plaintext, into edits that are safe to print.
type editCollector struct {
	secrets      secret.Text
	secretKeys   []string            // of the declared job and of the live version
	placeholders map[string][]string // by key, the values derived from an unresolved secret's placeholder

	edits []edit
	// skippedCount is the number of differences caused only by a placeholder or by rerunMetaKey.
	skippedCount int
}

// addCreation adds the type of a new job and one edit for each group. Nomad's diff would list every default.
func (c *editCollector) addCreation(desiredJob *api.Job) {
	c.addIfChanged("type", "", *cmp.Or(desiredJob.Type, new(api.JobTypeService)))
	for _, group := range desiredJob.TaskGroups {
		c.addIfChanged("group["+*group.Name+"]", "", summarizeGroup(group))
	}
}

// addJobDiff corrects two faults of Nomad's plan: it omits some fields, and it reports an unchanged scaling block
// or an unchanged empty expose block as a change.
func (c *editCollector) addJobDiff(diff *api.JobDiff, desiredJob, live *api.Job) {
	c.visitNode("", diff.Type, func() bool {
		c.addFieldDiffs("", "", diff.Fields, diff.Objects)
		for _, group := range diff.TaskGroups {
			c.addGroupDiff(group, desiredJob.LookupTaskGroup(group.Name), live.LookupTaskGroup(group.Name))
		}
		return slices.ContainsFunc(diff.TaskGroups, func(group *api.TaskGroupDiff) bool { return group.Type == diffEdited })
	})
	c.addOmittedEdits(desiredJob, live)
}

func (c *editCollector) addGroupDiff(diff *api.TaskGroupDiff, desiredGroup, liveGroup *api.TaskGroup) {
	path := "group[" + diff.Name + "]"
	if desiredGroup == nil || liveGroup == nil {
		c.addIfChanged(path, summarizeGroup(liveGroup), summarizeGroup(desiredGroup))
		return
	}
	c.visitNode(path, diff.Type, func() bool {
		liveCount := getGroupCount(liveGroup)
		desiredCount := getGroupCount(desiredGroup)
		if liveCount != desiredCount {
			c.edits = append(c.edits, newCountEdit(diff.Name, liveCount, desiredCount))
		}
		fields := slices.DeleteFunc(slices.Clone(diff.Fields), func(field *api.FieldDiff) bool { return field.Name == "Count" })
		objects := slices.DeleteFunc(slices.Clone(diff.Objects), isSpuriousScalingDiff)
		c.addFieldDiffs(path+".", "", fields, objects)
		for _, task := range diff.Tasks {
			c.addTaskDiff(path+".task["+task.Name+"]", task, findTask(desiredGroup, task.Name), findTask(liveGroup, task.Name))
		}
		return len(objects) < len(diff.Objects) || slices.ContainsFunc(objects, isEmptyExposeDiff)
	})
}

func (c *editCollector) addTaskDiff(path string, diff *api.TaskDiff, desiredTask, liveTask *api.Task) {
	switch diff.Type {
	case diffAdded, diffDeleted:
		c.addIfChanged(path, liveTask.Driver, desiredTask.Driver)
	case diffEdited:
		c.visitNode(path, diff.Type, func() bool {
			c.addFieldDiffs(path+".", "", diff.Fields, slices.DeleteFunc(slices.Clone(diff.Objects), isSpuriousScalingDiff))
			return len(liveTask.ScalingPolicies) > 0
		})
	}
}

func isSpuriousScalingDiff(object *api.ObjectDiff) bool {
	return object.Name == "Scaling" && object.Type == diffEdited && !hasChangedField(object)
}

// isEmptyExposeDiff reports whether the only change in object is an expose block without paths, which Nomad's plan
// reports as added even if the live job has it. compareExposeBlocks detects a real addition or deletion.
func isEmptyExposeDiff(object *api.ObjectDiff) bool {
	if object.Name == "Expose" {
		return object.Type != diffNone && len(object.Fields) == 0 && len(object.Objects) == 0
	}
	isOtherChange := func(child *api.ObjectDiff) bool { return child.Type != diffNone && !isEmptyExposeDiff(child) }
	return object.Type == diffEdited && !hasChangedField(object) &&
		slices.ContainsFunc(object.Objects, isEmptyExposeDiff) && !slices.ContainsFunc(object.Objects, isOtherChange)
}

func hasChangedField(object *api.ObjectDiff) bool {
	return slices.ContainsFunc(object.Fields, func(field *api.FieldDiff) bool { return field.Old != field.New }) ||
		slices.ContainsFunc(object.Objects, hasChangedField)
}

// visitNode adds a generic edit for a node that Nomad reports as edited without naming
// a field, as it does for the order of tasks. visitChildren adds the node's own edits,
// and returns true if a child that it omitted explains diffType.
func (c *editCollector) visitNode(path, diffType string, visitChildren func() bool) {
	countBefore := len(c.edits) + c.skippedCount
	isExplained := visitChildren()
	if diffType == diffEdited && !isExplained && len(c.edits)+c.skippedCount == countBefore {
		c.edits = append(c.edits, edit{
			path:      cmp.Or(path, "job"),
			oldValue:  secret.Plain("(live value)"),
			newValue:  secret.Plain("(changed; Nomad's plan does not name the field)"),
			isUnnamed: true,
		})
	}
}

func (c *editCollector) addIfChanged(path, oldValue, newValue string) {
	if oldValue != newValue {
		c.edits = append(c.edits, edit{path: path, oldValue: secret.Plain(oldValue), newValue: secret.Plain(newValue)})
	}
}

// addFieldDiffs recursively adds the fields and objects of the object named parent.
func (c *editCollector) addFieldDiffs(prefix, parent string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
	for _, field := range fields {
		switch {
		case field.Type != diffAdded && field.Type != diffDeleted && field.Type != diffEdited:
		case prefix == "" && field.Name == "Meta["+rerunMetaKey+"]":
			c.skippedCount++
		case c.isPlaceholder(parent, field):
			c.skippedCount++
		case isBlockDefault(parent, field):
		default:
			c.edits = append(c.edits, c.convertField(prefix, parent, field))
		}
	}
	for _, object := range objects {
		if isEmptyExposeDiff(object) {
			continue
		}
		path := prefix + jobspec.SnakeCase(object.Name)
		for _, field := range object.Fields {
			if slices.Contains(labelFields, field.Name) && !c.containsSecret(object.Name, field) {
				path += "[" + cmp.Or(field.New, field.Old) + "]"
				break
			}
		}
		c.visitNode(path, object.Type, func() bool {
			c.addFieldDiffs(path+".", object.Name, object.Fields, object.Objects)
			return false
		})
	}
}

// isBlockDefault reports whether field is a zero value of an added or deleted block.
func isBlockDefault(parent string, field *api.FieldDiff) bool {
	value := field.Old + field.New
	return field.Type != diffEdited && parent != driverConfigObject && !strings.Contains(field.Name, "[") && (value == "0" || value == "false")
}

func summarizeGroup(group *api.TaskGroup) string {
	if group == nil {
		return ""
	}
	var tasks []string
	for _, task := range group.Tasks {
		tasks = append(tasks, task.Name+" ("+task.Driver+")")
	}
	return fmt.Sprintf("%d x %s", getGroupCount(group), strings.Join(tasks, ", "))
}

// findTask returns an empty task if group has no task with that name.
func findTask(group *api.TaskGroup, name string) *api.Task {
	for _, task := range group.Tasks {
		if task.Name == name {
			return task
		}
	}
	return &api.Task{}
}
