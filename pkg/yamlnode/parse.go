package yamlnode

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// Parse returns the documents of a YAML file. After a recoverable error it still
// returns the documents, so that validation can report further errors in the same run.
func Parse(file string, data []byte) ([]*Node, Errors) {
	if EstimateNodeCount(textutil.DecodeBOM(data)) > MaxNodes {
		return nil, Errors{{Pos{File: file}, "the file " + MaxNodesMessage}}
	}
	parser := parser{file: file, anchors: map[*yaml.Node]*anchor{}}
	var documents []*Node
	stream := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			parser.checkUnusedAnchors()
			return documents, parser.errs
		}
		if err != nil {
			return nil, Errors{newSyntaxError(file, err)}
		}
		for _, root := range document.Content {
			documents = append(documents, parser.parseNode(root, 0))
		}
		if parser.fatalErr != nil {
			return nil, Errors{*parser.fatalErr}
		}
	}
}

const quoteHint = "; quote a string that starts with punctuation such as & * ! | > , ] } or a dash and a space"

// indicatorContexts are the constructs that the first character of an unquoted string can start unintentionally.
var indicatorContexts = []string{"an anchor", "an alias", "a tag", "a %TAG directive", "a block scalar", "a block node", "a node"}

func newSyntaxError(file string, err error) Error {
	loadErr, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Error{Pos{File: file}, "invalid YAML: " + err.Error()}
	}
	message := loadErr.Message
	switch {
	case strings.HasPrefix(message, "unknown anchor"):
		// The library's message quotes the name, which may be a password that starts with *.
		message = "alias refers to an undefined anchor; quote a string that starts with *"
	case slices.ContainsFunc(indicatorContexts, func(context string) bool { return strings.HasSuffix(loadErr.ContextMsg, context) }):
		message += quoteHint
	case strings.Contains(loadErr.ContextMsg, "flow"):
		message += "; inside { } and [ ], quote a string that contains ${...}, a comma or a bracket"
	case strings.HasPrefix(message, "mapping values are not allowed"):
		message += "; quote a string that contains a colon, check the indentation, and check this line and the previous one for a no-break space"
	case strings.Contains(message, "cannot start any token"):
		message += "; indent with spaces, not tabs, and quote a string that starts with @, % or `"
	case strings.HasSuffix(message, "not allowed in this context"):
		message += quoteHint
	}
	return Error{Pos{file, loadErr.Mark.Line, loadErr.Mark.Column}, "invalid YAML: " + message}
}

type parser struct {
	file          string
	anchors       map[*yaml.Node]*anchor // has no entry for an anchor that is still being parsed
	expandedBytes int                    // the total size that aliases have added, in bytes
	maxDepthSeen  int
	errs          Errors
	fatalErr      *Error // the first exceeded limit or alias cycle; it stops parsing
}

type anchor struct {
	node         *Node
	expandedSize int // node.ExpandedSize(), computed at the first alias; 0 if no alias refers to the anchor
	height       int // the nesting depth below node
}

func (p *parser) getPos(yamlNode *yaml.Node) Pos { return Pos{p.file, yamlNode.Line, yamlNode.Column} }

func (p *parser) abortParse(yamlNode *yaml.Node, message string) *Node {
	if p.fatalErr == nil {
		p.fatalErr = &Error{p.getPos(yamlNode), message}
	}
	return &Node{}
}

func (p *parser) parseNode(yamlNode *yaml.Node, depth int) *Node {
	p.maxDepthSeen = max(p.maxDepthSeen, depth)
	switch {
	case p.fatalErr != nil || depth > MaxDepth:
		return p.abortParse(yamlNode, maxDepthMessage)
	case yamlNode.Kind == yaml.AliasNode:
		return p.resolveAlias(yamlNode, depth)
	case yamlNode.Anchor == "":
		return p.parseValue(yamlNode, depth)
	}
	outerMaxDepth := p.maxDepthSeen
	p.maxDepthSeen = depth
	node := p.parseValue(yamlNode, depth)
	p.anchors[yamlNode] = &anchor{node: node, height: p.maxDepthSeen - depth}
	p.maxDepthSeen = max(p.maxDepthSeen, outerMaxDepth)
	return node
}

// checkUnusedAnchors finds the unquoted strings that start with &, whose first word YAML reads as an anchor.
func (p *parser) checkUnusedAnchors() {
	for _, anchor := range p.anchors {
		switch {
		case anchor.expandedSize > 0:
		case anchor.node.Style == StyleEmpty:
			p.errs.Add(anchor.node.Pos, "YAML reads this as an anchor without a value; quote a string that starts with &")
		case anchor.node.Style == StylePlain:
			anchor.node.Style = StyleUnusedAnchor
		}
	}
}

// scalarTags are the standard tags that a scalar may have.
var scalarTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

const maxDepthMessage = "values are nested more than 100 levels deep"

func (p *parser) resolveAlias(yamlNode *yaml.Node, depth int) *Node {
	target := p.anchors[yamlNode.Alias]
	if target == nil {
		return p.abortParse(yamlNode, "alias refers to an anchor that contains it")
	}
	if target.expandedSize == 0 {
		target.expandedSize = target.node.ExpandedSize()
	}
	p.expandedBytes += target.expandedSize
	p.maxDepthSeen = max(p.maxDepthSeen, depth+target.height)
	switch {
	case p.expandedBytes > MaxExpansion:
		return p.abortParse(yamlNode, "aliases expand to more than 64 MiB")
	case p.maxDepthSeen > MaxDepth:
		return p.abortParse(yamlNode, maxDepthMessage)
	}
	return target.node
}

func (p *parser) parseValue(yamlNode *yaml.Node, depth int) *Node {
	hasTag := yamlNode.Style&yaml.TaggedStyle != 0
	isSupportedTag := slices.Contains(scalarTags, yamlNode.Tag) || yamlNode.Kind != yaml.ScalarNode && strings.HasPrefix(yamlNode.Tag, "!!")
	if hasTag && !isSupportedTag || yamlNode.Tag == "!" {
		p.errs.Add(p.getPos(yamlNode), "YAML tags are not supported; quote a string that starts with !")
	}
	switch {
	case yamlNode.Kind == yaml.MappingNode:
		return p.parseMapping(yamlNode, depth)
	case yamlNode.Kind == yaml.SequenceNode:
		list := &Node{Kind: List, Pos: p.getPos(yamlNode), Items: make([]*Node, len(yamlNode.Content))}
		for i, item := range yamlNode.Content {
			list.Items[i] = p.parseNode(item, depth+1)
		}
		return list
	case yamlNode.Style == 0 || hasTag && yamlNode.Tag != "!!str":
		scalar := NewScalar(p.getPos(yamlNode), yamlNode.Value)
		scalar.Style = StylePlain
		if yamlNode.Value == "" {
			scalar.Style = StyleEmpty
		}
		return scalar
	}
	scalar := &Node{Kind: String, Pos: p.getPos(yamlNode), Text: secret.Plain(yamlNode.Value)}
	if hasTag {
		scalar.Style = StyleLiteral
	}
	return scalar
}

func (p *parser) parseMapping(yamlNode *yaml.Node, depth int) *Node {
	mapping := &Node{Kind: Map, Pos: p.getPos(yamlNode), Fields: make([]Field, 0, len(yamlNode.Content)/2)}
	posByKey := make(map[string]Pos, len(yamlNode.Content)/2)
	var mergeSources []*Node
	for i := 0; i+1 < len(yamlNode.Content); i += 2 {
		pos := p.getPos(yamlNode.Content[i])
		key := p.parseNode(yamlNode.Content[i], depth+1)
		value := p.parseNode(yamlNode.Content[i+1], depth+1)
		name := key.Text.Reveal()
		firstPos, isDuplicate := posByKey[name]
		switch {
		case key.Kind == List || key.Kind == Map:
			p.errs.Add(pos, "a key must be a scalar; quote a value that starts with {{")
		case yamlNode.Content[i].Tag == "!!merge" && value.Kind == List:
			mergeSources = append(mergeSources, value.Items...)
		case yamlNode.Content[i].Tag == "!!merge":
			mergeSources = append(mergeSources, value)
		case isDuplicate:
			p.errs.Add(pos, "`%s` is declared twice; the first is at %s", name, firstPos)
		default:
			posByKey[name] = pos
			mapping.Fields = append(mapping.Fields, Field{Key: name, Pos: pos, Value: value})
		}
	}
	for _, source := range mergeSources {
		if source.Kind != Map {
			p.errs.Add(mapping.Pos, "merge key << requires a map or a list of maps, found %s", source.Kind)
		}
		for _, field := range source.Fields {
			if _, isOverridden := posByKey[field.Key]; !isOverridden {
				posByKey[field.Key] = field.Pos
				mapping.Fields = append(mapping.Fields, field)
			}
		}
	}
	return mapping
}
