package jobspec

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"

	"github.com/damper-ctl/damper/pkg/params"
	"github.com/damper-ctl/damper/pkg/secret"
)

// UnknownCount is a count that only Nomad can evaluate. It is at least as high as any real count.
const UnknownCount = math.MaxInt32

// GroupCounts holds the counts that a spec sets for one task group.
type GroupCounts struct {
	Count int
	// ScalingMax is `max` of the group's `scaling` block, or 0 without one.
	ScalingMax int
	// CanaryCount is `canary` of the group's or the job's `update` block. Canaries run in addition to Count until they are promoted.
	CanaryCount int
}

// hasFixedCounts reports whether the counts of a job of this type determine its number of allocations.
func hasFixedCounts(jobType string) bool {
	return jobType == api.JobTypeService || jobType == api.JobTypeBatch
}

func listTreeCounts(job *api.Job, jobType string) map[string]GroupCounts {
	if !hasFixedCounts(jobType) || job.Multiregion != nil {
		return nil
	}
	countsByGroup := map[string]GroupCounts{}
	for _, group := range job.TaskGroups {
		name := derefString(group.Name)
		if name == secret.Redacted || len(params.ListReferences(name)) > 0 {
			return nil // no entry of `allocations` is certain to apply to this group
		}
		counts := GroupCounts{Count: clampCount(int64(*cmp.Or(group.Count, new(1))))}
		if group.Scaling != nil {
			counts.ScalingMax = clampCount(*cmp.Or(group.Scaling.Max, new(int64(UnknownCount))))
		}
		for _, update := range []*api.UpdateStrategy{job.Update, group.Update} {
			if update != nil && update.Canary != nil {
				counts.CanaryCount = clampCount(int64(*update.Canary))
			}
		}
		countsByGroup[name] = counts
	}
	return countsByGroup
}

func clampCount(count int64) int {
	if count < 0 || count > UnknownCount {
		return UnknownCount
	}
	return int(count)
}

func (f *hclFile) listCounts(job *hclsyntax.Body, jobType string) map[string]GroupCounts {
	typeAttribute := job.Attributes["type"]
	if !hasFixedCounts(jobType) || typeAttribute != nil && !f.isUnconditional(typeAttribute.Expr, map[string]bool{}) {
		return nil
	}
	countsByGroup := map[string]GroupCounts{}
	for _, block := range job.Blocks {
		switch {
		case mayGenerate(block, "group", "task", "multiregion") || block.Type == "multiregion":
			return nil
		case (block.Type == "group" || block.Type == "task") && len(block.Labels) == 1:
			counts := f.evaluateGroupCounts(block)
			counts.CanaryCount = f.evaluateCanaryCount(block.Body, f.evaluateCanaryCount(job, 0))
			countsByGroup[block.Labels[0]] = counts
		}
	}
	return countsByGroup
}

func (f *hclFile) evaluateGroupCounts(group *hclsyntax.Block) GroupCounts {
	if group.Type == "task" {
		return GroupCounts{Count: 1}
	}
	counts := GroupCounts{Count: f.evaluateCount(group.Body.Attributes["count"], 1)}
	for _, block := range group.Body.Blocks {
		if block.Type == "scaling" {
			counts.ScalingMax = f.evaluateCount(block.Body.Attributes["max"], UnknownCount)
		} else if mayGenerate(block, "scaling") {
			return GroupCounts{Count: counts.Count, ScalingMax: UnknownCount}
		}
	}
	return counts
}

// evaluateCanaryCount returns `canary` of the `update` block in body, or inheritedCount if body sets none.
func (f *hclFile) evaluateCanaryCount(body *hclsyntax.Body, inheritedCount int) int {
	count := inheritedCount
	for _, block := range body.Blocks {
		if block.Type == "update" {
			count = f.evaluateCount(block.Body.Attributes["canary"], count)
		} else if mayGenerate(block, "update") {
			return UnknownCount
		}
	}
	return count
}

// mayGenerate reports whether block is a dynamic block of one of blockTypes.
func mayGenerate(block *hclsyntax.Block, blockTypes ...string) bool {
	return block.Type == "dynamic" && len(block.Labels) > 0 && slices.Contains(blockTypes, block.Labels[0])
}

func (f *hclFile) evaluateCount(attribute *hclsyntax.Attribute, defaultCount int) int {
	if attribute == nil {
		return defaultCount
	}
	if !f.isUnconditional(attribute.Expr, map[string]bool{}) {
		return UnknownCount
	}
	text, _ := f.evaluateString(attribute.Expr)
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return UnknownCount
	}
	return clampCount(count)
}

// isUnconditional reports whether expr has only literals, variables, locals and operators on numbers. Nomad may evaluate
// a condition or a function differently, because it converts variables to their types, and a run may replace them.
func (f *hclFile) isUnconditional(expr hcl.Expression, visitedLocals map[string]bool) bool {
	switch expr := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return true
	case *hclsyntax.TemplateExpr:
		return expr.IsStringLiteral()
	case *hclsyntax.ParenthesesExpr:
		return f.isUnconditional(expr.Expression, visitedLocals)
	case *hclsyntax.BinaryOpExpr:
		return expr.Op.Type == cty.Number && f.isUnconditional(expr.LHS, visitedLocals) && f.isUnconditional(expr.RHS, visitedLocals)
	case *hclsyntax.ScopeTraversalExpr:
		if expr.Traversal.RootName() != "local" {
			return true
		}
		names := listReferencedLocals(expr)
		if len(names) != 1 || visitedLocals[names[0]] {
			return len(names) == 1
		}
		visitedLocals[names[0]] = true
		return f.isUnconditional(f.locals[names[0]], visitedLocals)
	}
	return false
}
