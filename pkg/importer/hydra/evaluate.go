package hydra

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var resolverCallPattern = regexp.MustCompile(`(?s)^([\w.]+)\s*:(.*)$`)

// evaluateExpression returns the value of expression, the text between ${ and }.
func (l *Loader) evaluateExpression(location *nodeLocation, expression string) *yamlnode.Node {
	l.interpolationDepth++
	defer func() { l.interpolationDepth-- }()
	switch {
	case l.interpolationDepth > yamlnode.MaxDepth:
		return l.reportError(location, "interpolations are nested more than %d levels deep", yamlnode.MaxDepth)
	case l.expandedBytes > yamlnode.MaxExpansion: // the error is already recorded
		return &yamlnode.Node{}
	}
	var value *yamlnode.Node
	if call := resolverCallPattern.FindStringSubmatch(expression); call != nil {
		value = l.callResolver(location, call[1], l.parseArguments(location, call[2]))
	} else {
		value = l.lookupPath(location, l.interpolateText(location, expression).Text.String())
	}
	if value == nil {
		// The message omits the expression, which may be part of a password.
		return l.reportError(location, "${...} refers to an undefined key; for literal text, write \\${")
	}
	l.expandedBytes += value.ExpandedSize()
	if l.expandedBytes > yamlnode.MaxExpansion {
		return l.reportError(location, "interpolations expand to more than 64 MiB")
	}
	return value
}

// lookupPath returns the value at path, or nil. Each leading dot selects one parent; a path without a leading dot
// starts at the root.
func (l *Loader) lookupPath(location *nodeLocation, path string) *yamlnode.Node {
	relativePath := strings.TrimLeft(path, ".")
	parentCount := len(path) - len(relativePath)
	for level := 0; level < parentCount || parentCount == 0 && location.parent != nil; level++ {
		location = location.parent
		if location == nil {
			return nil
		}
	}
	for _, key := range splitPath(relativePath) {
		if location.node.IsScalar() {
			location = &nodeLocation{node: l.resolveLocation(location), isInterpolated: true}
		}
		location = location.getChild(key)
		if location == nil {
			return nil
		}
	}
	return l.resolveLocation(location)
}

func (l *Loader) parseArguments(location *nodeLocation, list string) []*yamlnode.Node {
	var arguments []*yamlnode.Node
	for hasMore := true; hasMore; {
		var text string
		text, list, hasMore = cutAtTopLevel(list, ',')
		text = strings.TrimSpace(text)
		argument := yamlnode.NewScalar(location.node.Pos, text)
		switch {
		case len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1]:
			argument = l.interpolateText(location, strings.ReplaceAll(text[1:len(text)-1], `\`+text[:1], text[:1]))
		case text == "" || argument.Kind == yamlnode.String:
			argument = l.interpolateText(location, text)
		}
		arguments = append(arguments, argument)
	}
	return arguments
}

func (l *Loader) callResolver(location *nodeLocation, resolver string, arguments []*yamlnode.Node) *yamlnode.Node {
	switch {
	case resolver == "oc.env" && len(arguments) <= 2:
		return l.resolveEnv(location, arguments[0].Text.String(), arguments[1:])
	case (resolver == "eq" || resolver == "neq") && len(arguments) == 2:
		leftOperand := arguments[0].JSON()
		rightOperand := arguments[1].JSON()
		if unresolvedReferences := secret.Concat(leftOperand, rightOperand).UnresolvedReferences(); len(unresolvedReferences) > 0 {
			return l.reportError(location, "%s has no value to compare", unresolvedReferences[0])
		}
		return yamlnode.NewScalar(location.node.Pos, strconv.FormatBool((leftOperand.Reveal() == rightOperand.Reveal()) == (resolver == "eq")))
	}
	return l.reportError(location, "unsupported resolver; expected ${eq:A,B}, ${neq:A,B} or ${oc.env:NAME,DEFAULT}; for literal text, write \\${")
}

var envNamePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// resolveEnv implements oc.env. Like ${env:NAME} in a damper file, it returns a secret, because name can be any variable.
func (l *Loader) resolveEnv(location *nodeLocation, name string, defaultValue []*yamlnode.Node) *yamlnode.Node {
	if !envNamePattern.MatchString(name) {
		return l.reportError(location, "oc.env: expected the name of an environment variable")
	}
	value := secret.FromReference("${env:"+name+"}", l.Getenv(name))
	if value.IsUnresolved() && len(defaultValue) > 0 {
		l.Warnings.Add(location.node.Pos, "environment variable %s is not set; using its default", name)
		if !defaultValue[0].IsScalar() {
			return defaultValue[0]
		}
		value = defaultValue[0].Text
	}
	return &yamlnode.Node{Kind: yamlnode.String, Pos: location.node.Pos, Text: value}
}
