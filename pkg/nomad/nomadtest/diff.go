package nomadtest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// The types of a node in a job diff.
const (
	diffNone    = "None"
	diffAdded   = "Added"
	diffDeleted = "Deleted"
	diffEdited  = "Edited"
)

// jsonObject is a job, a group, a task or a block, decoded from JSON.
type jsonObject = map[string]any

// serverAssignedFields are not part of a job's spec.
var serverAssignedFields = []string{"Status", "StatusDescription", "Stable", "Version", "SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex"}

// diffJobs names fields as Nomad does for scalars, Env, Meta, Config and single blocks.
// It flattens repeated blocks to fields such as Templates[0][DestPath], which Nomad does not.
func diffJobs(oldJob, newJob *api.Job) *api.JobDiff {
	diff := &api.JobDiff{ID: *newJob.ID}
	ignoredFields := append(slices.Clone(serverAssignedFields), "TaskGroups")
	diff.Fields, diff.Objects = diffObjects(convertJSON[jsonObject](oldJob), convertJSON[jsonObject](newJob), ignoredFields...)
	isEdited := len(diff.Fields) > 0 || len(diff.Objects) > 0
	groupNames := map[string]bool{}
	for _, group := range slices.Concat(oldJob.TaskGroups, newJob.TaskGroups) {
		groupNames[*group.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(groupNames)) {
		groupDiff := diffGroups(name, oldJob.LookupTaskGroup(name), newJob.LookupTaskGroup(name))
		diff.TaskGroups = append(diff.TaskGroups, groupDiff)
		isEdited = isEdited || groupDiff.Type != diffNone
	}
	diff.Type = selectDiffType(true, true, isEdited)
	return diff
}

func diffGroups(name string, oldGroup, newGroup *api.TaskGroup) *api.TaskGroupDiff {
	diff := &api.TaskGroupDiff{Name: name}
	diff.Fields, diff.Objects = diffObjects(convertJSON[jsonObject](oldGroup), convertJSON[jsonObject](newGroup), "Tasks")
	isEdited := len(diff.Fields) > 0 || len(diff.Objects) > 0
	oldTasks := indexTasksByName(oldGroup)
	newTasks := indexTasksByName(newGroup)
	for _, taskName := range mergeKeys(oldTasks, newTasks) {
		task := &api.TaskDiff{Name: taskName}
		task.Fields, task.Objects = diffObjects(oldTasks[taskName], newTasks[taskName])
		task.Type = selectDiffType(oldTasks[taskName] != nil, newTasks[taskName] != nil, len(task.Fields) > 0 || len(task.Objects) > 0)
		diff.Tasks = append(diff.Tasks, task)
		isEdited = isEdited || task.Type != diffNone
	}
	diff.Type = selectDiffType(oldGroup != nil, newGroup != nil, isEdited)
	return diff
}

// indexTasksByName returns the tasks of group, which may be nil, by name.
func indexTasksByName(group *api.TaskGroup) map[string]jsonObject {
	tasks := map[string]jsonObject{}
	if group != nil {
		for _, task := range group.Tasks {
			tasks[task.Name] = convertJSON[jsonObject](task)
		}
	}
	return tasks
}

func diffObjects(oldObject, newObject jsonObject, ignoredKeys ...string) (fields []*api.FieldDiff, objects []*api.ObjectDiff) {
	for _, key := range mergeKeys(oldObject, newObject) {
		oldBlock, wasBlock := oldObject[key].(jsonObject)
		newBlock, isBlock := newObject[key].(jsonObject)
		switch {
		case slices.Contains(ignoredKeys, key):
		case (wasBlock || isBlock) && key != "Env" && key != "Meta":
			block := &api.ObjectDiff{Name: key, Type: selectDiffType(wasBlock, isBlock, true)}
			block.Fields, block.Objects = diffObjects(oldBlock, newBlock)
			if len(block.Fields) > 0 || len(block.Objects) > 0 {
				objects = append(objects, block)
			}
		default:
			fields = append(fields, diffFields(flattenValue(key, oldObject[key]), flattenValue(key, newObject[key]))...)
		}
	}
	return fields, objects
}

func diffFields(oldValues, newValues map[string]string) (fields []*api.FieldDiff) {
	for _, name := range mergeKeys(oldValues, newValues) {
		oldValue, hasOldValue := oldValues[name]
		newValue, exists := newValues[name]
		if diffType := selectDiffType(hasOldValue, exists, oldValue != newValue); diffType != diffNone {
			fields = append(fields, &api.FieldDiff{Type: diffType, Name: name, Old: oldValue, New: newValue})
		}
	}
	return fields
}

// flattenValue returns the scalars in a decoded JSON value, under names such as args[1].
func flattenValue(name string, value any) map[string]string {
	scalars := map[string]string{}
	switch value := value.(type) {
	case nil:
	case jsonObject:
		for key, element := range value {
			maps.Copy(scalars, flattenValue(name+"["+key+"]", element))
		}
	case []any:
		for i, element := range value {
			maps.Copy(scalars, flattenValue(name+"["+strconv.Itoa(i)+"]", element))
		}
	case float64:
		scalars[name] = strconv.FormatFloat(value, 'f', -1, 64)
	default:
		scalars[name] = fmt.Sprint(value)
	}
	return scalars
}

func selectDiffType(hasOldValue, exists, isEdited bool) string {
	switch {
	case !hasOldValue:
		return diffAdded
	case !exists:
		return diffDeleted
	case isEdited:
		return diffEdited
	}
	return diffNone
}

func mergeKeys[V any](first, second map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(second))
	slices.Sort(keys)
	return slices.Compact(keys)
}
