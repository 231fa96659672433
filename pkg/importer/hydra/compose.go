// Package hydra implements the subset of Hydra and OmegaConf that airflow-config
// uses: defaults lists, packages, interpolation and overrides. It instantiates
// no objects, so the caller interprets _target_.
package hydra

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxConfigs limits the number of includes, which grows exponentially if defaults lists include a file twice.
const maxConfigs = 1000

// Config is one YAML file.
type Config struct {
	Path string
	Text string // the source, for the `# @package` header comment
	Root *yamlnode.Node
}

// Loader composes a config with the configs that it includes. Use it for one call of Load.
type Loader struct {
	Open      func(path string) (Config, error)
	Getenv    func(name string) string
	Overrides []string

	Errors   yamlnode.Errors
	Warnings yamlnode.Errors

	primaryDirectory     string                     // the directory of the primary config
	primaryDirectoryName string                     // the base name of primaryDirectory
	selections           map[string]*groupSelection // keyed by the directory of the config group
	includeStack         []string                   // the paths of the configs being composed, outermost first
	includeCount         int
	expandedBytes        int // the bytes that defaults lists and interpolations have added
	interpolationDepth   int // the nesting depth of the interpolation being evaluated
}

// groupSelection overrides the options that a defaults list selects from a config group.
type groupSelection struct {
	options *yamlnode.Node
	isUsed  bool
}

// Load returns the composed config with every interpolation resolved. The
// result is valid only if Errors is empty.
func (l *Loader) Load(primaryConfig Config) *yamlnode.Node {
	l.primaryDirectoryName = filepath.Base(fileset.RealPath(filepath.Dir(primaryConfig.Path)))
	l.primaryDirectory = filepath.Dir(primaryConfig.Path)
	l.selections = map[string]*groupSelection{}
	overrides := l.parseOverrides()
	for _, override := range overrides {
		l.selections[l.resolveConfigPath(l.primaryDirectory, "/"+override.key)] = &override.selection
	}
	root := l.composeConfig(primaryConfig, parsePackageHeader(primaryConfig.Text, nil))
	for _, override := range overrides {
		root = l.applyOverride(root, override)
	}
	if len(l.Errors) > 0 {
		return root
	}
	return l.resolveLocation(&nodeLocation{node: root})
}

// composeConfig merges config over its defaults, or at the position of _self_ in its defaults list.
func (l *Loader) composeConfig(config Config, packagePath []string) *yamlnode.Node {
	body := config.Root
	if body.Kind != yamlnode.Map && body.Kind != yamlnode.Null {
		l.Errors.Add(body.Pos, "expected a map, found %s", body.Kind)
	}
	self := nestUnderPath(packagePath, &yamlnode.Node{Kind: yamlnode.Map, Pos: body.Pos, Fields: listFieldsExcept(body, "defaults")})
	if !body.Has("defaults") {
		return self
	}
	defaults := body.Get("defaults")
	if defaults.Kind != yamlnode.List {
		l.Errors.Add(defaults.Pos, "defaults: expected a list, found %s", defaults.Kind)
	}
	l.includeStack = append(l.includeStack, config.Path)
	defer func() { l.includeStack = l.includeStack[:len(l.includeStack)-1] }()

	directory := filepath.Dir(config.Path)
	var entries []defaultsEntry
	for _, item := range defaults.Items {
		entry := l.parseEntry(item)
		group := l.resolveConfigPath(directory, entry.group)
		if !entry.isOverride {
			entries = append(entries, entry)
		} else if l.selections[group] == nil { // the outermost file takes precedence
			l.selections[group] = &groupSelection{options: entry.options}
		}
	}
	composedTree := &yamlnode.Node{Kind: yamlnode.Map, Pos: body.Pos}
	for _, entry := range entries {
		if entry.options.Text.Reveal() == "_self_" {
			composedTree = mergeNodes(composedTree, self)
			self = &yamlnode.Node{Kind: yamlnode.Map}
			continue
		}
		if selection := l.selections[l.resolveConfigPath(directory, entry.group)]; selection != nil && entry.group != "" {
			entry.options = selection.options
			selection.isUsed = true
		}
		composedTree = l.includeEntry(composedTree, entry, directory, packagePath)
	}
	return mergeNodes(composedTree, self)
}

// defaultsEntry is one item of a defaults list: `path@package` or `group@package: options`.
type defaultsEntry struct {
	group, packagePath     string
	options                *yamlnode.Node // a name, a list of names, or null
	isOptional, isOverride bool
}

func (l *Loader) parseEntry(item *yamlnode.Node) defaultsEntry {
	if item.Kind == yamlnode.String {
		path, packagePath, _ := strings.Cut(item.Text.Reveal(), "@")
		return defaultsEntry{packagePath: packagePath, options: yamlnode.NewScalar(item.Pos, path)}
	}
	if len(item.Fields) != 1 || strings.TrimSpace(item.Fields[0].Key) == "" || item.Fields[0].Value.Kind == yamlnode.Map {
		if item.Kind != yamlnode.Null {
			l.Errors.Add(item.Pos, "defaults: expected a path or `group: option`")
		}
		return defaultsEntry{options: &yamlnode.Node{}}
	}
	words := strings.Fields(item.Fields[0].Key)
	entry := defaultsEntry{options: item.Fields[0].Value, isOptional: slices.Contains(words, "optional"), isOverride: slices.Contains(words, "override")}
	entry.group, entry.packagePath, _ = strings.Cut(words[len(words)-1], "@")
	return entry
}

// includeEntry merges the configs that entry selects over composedTree. directory and
// parentPackage are those of the config that contains entry.
func (l *Loader) includeEntry(composedTree *yamlnode.Node, entry defaultsEntry, directory string, parentPackage []string) *yamlnode.Node {
	for _, option := range listOptions(entry.options) {
		name := strings.TrimSuffix(option.Text.Reveal(), ".yaml")
		if entry.group != "" {
			name = entry.group + "/" + name
		}
		path := l.resolveConfigPath(directory, name) + ".yaml"
		l.includeCount++
		if l.includeCount > maxConfigs || l.expandedBytes > yamlnode.MaxExpansion {
			l.Errors.Add(yamlnode.Pos{File: l.primaryDirectory}, "defaults lists include more than %d files or 64 MiB", maxConfigs)
			break
		}
		config, err := l.Open(path)
		switch {
		case strings.Contains(name, "${") || strings.HasSuffix(name, "???"):
			l.Errors.Add(option.Pos, "defaults: option must be a literal; set it here or with the override %s=OPTION", entry.group)
		case entry.isOptional && errors.Is(err, fs.ErrNotExist):
		case err != nil:
			l.Errors.Add(option.Pos, "defaults: %v", err)
		case slices.Contains(l.includeStack, path):
			l.Errors.Add(option.Pos, "defaults: include cycle: %s -> %s", strings.Join(l.includeStack, " -> "), path)
		default:
			l.expandedBytes += config.Root.ExpandedSize()
			packagePath := resolvePackage(parentPackage, entry.packagePath)
			if entry.packagePath == "" {
				packagePath = parsePackageHeader(config.Text, resolvePackage(parentPackage, l.getGroupPackage(name)))
			}
			composedTree = mergeNodes(composedTree, l.composeConfig(config, packagePath))
		}
	}
	return composedTree
}

func listOptions(node *yamlnode.Node) []*yamlnode.Node {
	if node.IsScalar() {
		return []*yamlnode.Node{node}
	}
	return node.Items
}
