package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Checker enforces a policy on one load of one environment. The methods of a nil Checker do nothing.
type Checker struct {
	files       fileset.FileSystem
	sources     []Source
	rules       []*Rule
	errs        *yamlnode.Errors
	rulesByPath map[string][]*Rule

	// These fields are set by CheckComposed.
	composed      *yamlnode.Node
	valuesByPath  map[string]*yamlnode.Node
	visitedValues map[valueUse]bool
}

// NewChecker returns a Checker that adds violations to errs, or nil if no rule applies to environment. p may be nil.
func (p *Policy) NewChecker(environment string, errs *yamlnode.Errors) *Checker {
	if p == nil {
		return nil
	}
	rules := slices.Clone(p.rules)
	// Every rule applies to an environment that only confined files declare, which would otherwise escape the rules of each environment.
	if environment == "" || slices.Contains(p.environments, environment) {
		rules = slices.DeleteFunc(rules, func(rule *Rule) bool { return rule.environment != "" && rule.environment != environment })
	}
	if len(rules) == 0 {
		return nil
	}
	return p.newChecker(rules, errs)
}

func (p *Policy) newChecker(rules []*Rule, errs *yamlnode.Errors) *Checker {
	return &Checker{files: p.files, sources: p.sources, rules: rules, errs: errs, rulesByPath: map[string][]*Rule{}, visitedValues: map[valueUse]bool{}}
}

// findRules returns the rules that confine the file at path.
func (c *Checker) findRules(path string) []*Rule {
	rules, isCached := c.rulesByPath[path]
	if isCached || path == "" {
		return rules
	}
	aliases := listAliases(c.files, path)
	for _, rule := range c.rules {
		if slices.ContainsFunc(aliases, rule.pathPattern.matchesPath) {
			rules = append(rules, rule)
		}
	}
	c.rulesByPath[path] = rules
	return rules
}

func (c *Checker) addViolation(pos yamlnode.Pos, rule *Rule, format string, args ...any) {
	c.errs.Add(pos, "%s (policy for %s at %s)", fmt.Sprintf(format, args...), rule.Path, rule.pos)
}

// scope is a declaration, with the rules of its file. It has none if the file is not confined.
type scope struct {
	checker *Checker
	pos     yamlnode.Pos
	// subject names the declaration in messages, such as pools.etl.
	subject string
	rules   []*Rule
}

func (c *Checker) newScope(pos yamlnode.Pos, subject string) scope {
	return scope{checker: c, pos: pos, subject: subject, rules: c.findRules(pos.File)}
}

// withPos returns the scope with another position for its violations, if pos is known.
func (s scope) withPos(pos yamlnode.Pos) scope {
	s.pos = cmp.Or(pos, s.pos)
	return s
}

// withSubject returns the scope with another subject.
func (s scope) withSubject(subject string) scope {
	s.subject = subject
	return s
}

// requirePermission records a violation of each rule for which isPermitted returns false.
func (s scope) requirePermission(isPermitted func(*Rule) bool, format string, args ...any) {
	for _, rule := range s.rules {
		if !isPermitted(rule) {
			s.checker.addViolation(s.pos, rule, "%s: %s", s.subject, fmt.Sprintf(format, args...))
		}
	}
}

// addViolations records a violation of each rule.
func (s scope) addViolations(format string, args ...any) {
	s.requirePermission(func(*Rule) bool { return false }, format, args...)
}

// requireID checks an ID that the declaration creates or acts on. relation precedes the ID in the message.
func (s scope) requireID(relation string, id resource.ID) {
	s.requirePermission(func(rule *Rule) bool { return rule.allowsID(id) }, "%s %s, which is not in `allow`", relation, id)
}

func (r *Rule) allowsID(id resource.ID) bool {
	return slices.ContainsFunc(r.Allow, func(glob resource.ID) bool { return glob.Matches(id) })
}

func (s scope) requireSecret(secret reference.Reference) {
	s.requirePermission(func(rule *Rule) bool {
		return slices.ContainsFunc(rule.secretPatterns, func(pattern secretPattern) bool { return pattern.matchesReference(s.checker.files, secret) })
	}, "uses %s, which is not in `secrets`", secret)
}

// requireInside checks that the file at path is under the path of each rule, after symlinks are resolved.
func (s scope) requireInside(relation, path string) {
	if len(s.rules) == 0 {
		return
	}
	realPath := resolveRealPath(s.checker.files, path)
	s.requirePermission(func(rule *Rule) bool { return rule.pathPattern.matchesPath(realPath) }, "%s %s, which resolves to a file outside the path", relation, path)
}

// requireInput checks a file whose content becomes part of the declaration.
func (s scope) requireInput(path string) {
	s.requireInside("reads", path)
	s.requireTrusted(yamlnode.Pos{File: path}, "this file")
}

// requireTrusted checks that what is written at source may affect the declaration: every rule that confines
// source must confine the declaration too. It reports a violation at source, and returns false after one.
func (s scope) requireTrusted(source yamlnode.Pos, description string) bool {
	for _, rule := range s.checker.findRules(source.File) {
		if !slices.Contains(s.rules, rule) {
			s.checker.addViolation(source, rule, "%s affects %s at %s, which is declared outside the path", description, s.subject, s.pos)
			return false
		}
	}
	return true
}
