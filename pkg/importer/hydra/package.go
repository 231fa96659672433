package hydra

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// resolveConfigPath returns the path of the config or group that a file in directory refers to as name.
func (l *Loader) resolveConfigPath(directory, name string) string {
	if strings.HasPrefix(name, "/") {
		directory = l.primaryDirectory
	}
	return filepath.Join(directory, l.trimPrimaryDirectory(name))
}

// trimPrimaryDirectory removes the primary config's directory from an absolute name,
// because airflow-config searches from the parent of that directory.
func (l *Loader) trimPrimaryDirectory(name string) string {
	return strings.TrimPrefix(name, "/"+l.primaryDirectoryName+"/")
}

func (l *Loader) getGroupPackage(name string) string {
	return strings.ReplaceAll(filepath.Dir(l.trimPrimaryDirectory(name)), "/", ".")
}

// resolvePackage returns the keys of the package that relativePackage specifies relative to parentPackage.
func resolvePackage(parentPackage []string, relativePackage string) []string {
	packagePath := slices.Clone(parentPackage)
	for key := range strings.SplitSeq(relativePackage, ".") {
		switch key {
		case "_global_":
			packagePath = nil
		case "_here_", "":
		default:
			packagePath = append(packagePath, key)
		}
	}
	return packagePath[:min(len(packagePath), yamlnode.MaxDepth)]
}

var packageHeaderPattern = regexp.MustCompile(`^(?:\s*#.*\n)*?\s*#[ \t]*@package[ \t]+(\S+)`)

// parsePackageHeader returns the package in the `# @package` header of text, or defaultValue if there is none.
func parsePackageHeader(text string, defaultValue []string) []string {
	if match := packageHeaderPattern.FindStringSubmatch(text); match != nil && match[1] != "_group_" {
		return resolvePackage(nil, match[1])
	}
	return defaultValue
}
