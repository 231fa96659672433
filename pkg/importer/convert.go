// Package importer converts other tools' files to damper configuration. The returned
// nodes keep their positions in the source file, so that later errors refer to that
// file. Their text is already resolved and needs no further substitution.
package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/laminar"
	"github.com/damper-ctl/damper/pkg/textutil"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

var convertersByFormat = map[string]func(*convert.Converter, convert.File){
	"airflow-pools":       convertAirflowPools,
	"airflow-variables":   convertAirflowVariables,
	"airflow-connections": convertAirflowConnections,
	"astro":               convertAstro,
	"helm":                convertHelm,
	"crontab":             convertCrontab,
	"laminar":             laminar.Convert,
}

// Formats returns the format names that Convert accepts.
func Formats() []string { return slices.Sorted(maps.Keys(convertersByFormat)) }

// CheckFormat returns an error if name is not a format, or if the format does not accept overrides.
func CheckFormat(name string, overrides []string) error {
	if len(overrides) > 0 && name != "laminar" {
		return errors.New("only the laminar format takes overrides")
	}
	if convertersByFormat[name] == nil {
		return fmt.Errorf("unknown format `%s`%s", name, textutil.FormatSuggestion(name, Formats()))
	}
	return nil
}

// Options contains the inputs of a conversion other than the file.
type Options = convert.Options

// Result is a converted file.
type Result struct {
	// Tree is the damper configuration. Its passwords, tokens and keys are marked as secret.
	Tree *yamlnode.Node
	// Warnings lists the settings that were not imported or that behave differently in damper.
	Warnings yamlnode.Errors
}

// Convert converts data, the content of the file at path, from the named format.
func Convert(format, path string, data []byte, options Options) (Result, yamlnode.Errors) {
	filePos := yamlnode.Pos{File: path}
	if err := CheckFormat(format, options.Overrides); err != nil {
		return Result{}, yamlnode.Errors{{Pos: filePos, Message: err.Error()}}
	}
	converter := convert.New(path, options)
	file, ok := converter.DecodeFile(path, data)
	switch {
	case !ok:
	case strings.TrimSpace(file.Text) == "":
		// Treating the file as an empty configuration could prune the objects of the last successful export.
		converter.Errors.Add(filePos, "the file is empty; the export that wrote it may have failed")
	default:
		convertersByFormat[format](converter, file)
	}
	if len(converter.Errors) > 0 {
		return Result{}, converter.Errors.Sorted()
	}
	if len(converter.Output.Fields) == 0 {
		converter.Warnings.Add(filePos, "the file contains no objects that the %s format imports", format)
	}
	slices.SortStableFunc(converter.Output.Fields, func(a, b yamlnode.Field) int {
		return slices.Index(sectionOrder, a.Key) - slices.Index(sectionOrder, b.Key)
	})
	return Result{Tree: converter.Output, Warnings: converter.Warnings.Sorted()}, nil
}

var sectionOrder = []string{
	"pools", "variables", "connections", "host_defaults", "hosts",
	"dag_defaults", "dag_templates", "task_templates", "dags", "cron", "jobs", "programs", "alerts",
}
