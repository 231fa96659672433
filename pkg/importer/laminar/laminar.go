// Package laminar converts the configuration of the airflow-laminar packages (airflow-config,
// airflow-balancer, airflow-cron, airflow-nomad, airflow-supervisor and airflow-priority).
package laminar

import (
	"path/filepath"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/hydra"
	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// importer converts one composed configuration. An interpolation resolves to the
// node that it refers to, not to a copy, so the maps below use pointer identity.
type importer struct {
	converter         *convert.Converter
	converted         map[*yamlnode.Node]bool // the balancers and workloads that are already converted
	taskConfigs       map[*yamlnode.Node]bool // the workloads that a task runs
	dagTemplateNames  map[*yamlnode.Node]string
	taskTemplateNames map[*yamlnode.Node]string
	dagDefaults       *yamlnode.Node // default_dag_args, unconverted
	hostsByName       map[string]*yamlnode.Node
	poolNames         map[string]bool // the pools that are declared, or that belong to a host or port
}

// Convert composes file with Hydra and adds the converted objects to converter.
func Convert(converter *convert.Converter, file convert.File) {
	root := composeConfig(converter, file)
	if len(converter.Errors) > 0 {
		return
	}
	importer := &importer{
		converter:         converter,
		converted:         map[*yamlnode.Node]bool{},
		taskConfigs:       map[*yamlnode.Node]bool{},
		dagTemplateNames:  map[*yamlnode.Node]string{},
		taskTemplateNames: map[*yamlnode.Node]string{},
		hostsByName:       map[string]*yamlnode.Node{},
		poolNames:         map[string]bool{},
	}
	importer.convertRoot(root)
}

func (im *importer) convertRoot(root *yamlnode.Node) {
	// Each extension package can also load a standalone file.
	if convertExtension := im.selectExtensionConverter(root); convertExtension != nil {
		convertExtension(root)
		return
	}
	record := im.newModel(root)
	defer record.WarnUnreadFields()
	record.IgnoreKeys("env", "name", "root", "hydra") // used only for interpolation and file lookup
	extensions := im.converter.ListFields(record.ReadValue("extensions"))
	for _, field := range extensions {
		if isBalancer(field.Value) {
			im.convertBalancer(field.Value)
		}
	}
	im.convertDAGDefaults(record)
	im.convertTemplates(im.newModel(record.ReadValue("templates")))
	for _, field := range im.converter.ListFields(record.ReadValue("dags")) {
		im.convertDAG(field)
	}
	for _, field := range extensions {
		if convertExtension := im.selectExtensionConverter(field.Value); convertExtension == nil {
			im.converter.Warnings.Add(field.Pos, "the extension `%s` is not imported", field.Key)
		} else if !im.converted[field.Value] {
			convertExtension(field.Value)
		}
	}
}

func composeConfig(converter *convert.Converter, primaryConfig convert.File) *yamlnode.Node {
	parseConfig := func(file convert.File) hydra.Config {
		return hydra.Config{Path: file.Path, Text: file.Text, Root: converter.ParseDocument(file)}
	}
	openConfig := func(path string) (hydra.Config, error) {
		data, err := converter.Options.Read(path)
		if err != nil {
			return hydra.Config{}, err
		}
		file, _ := converter.DecodeFile(filepath.Clean(path), data)
		return parseConfig(file), nil
	}
	loader := hydra.Loader{Getenv: converter.Options.Getenv, Overrides: converter.Options.Overrides, Open: openConfig}
	root := loader.Load(parseConfig(primaryConfig))
	converter.Errors = append(converter.Errors, loader.Errors...)
	converter.Warnings = append(converter.Warnings, loader.Warnings...)
	return root
}

// selectExtensionConverter returns the function that converts one extension package's configuration, or nil.
func (im *importer) selectExtensionConverter(config *yamlnode.Node) func(*yamlnode.Node) {
	class := getClassName(config)
	hasAlertBackend := config.Get("slack").Has("channel") || config.Get("discord").Has("channel") || config.Get("pagerduty").Has("routing_key")
	switch {
	case isBalancer(config):
		return im.convertBalancer
	case strings.HasPrefix(class, "Supervisor") || class == "" && config.Has("program"):
		return im.convertStandalonePrograms
	case strings.HasPrefix(class, "Nomad") || class == "" && config.Get("job").Has("task_groups"):
		return func(config *yamlnode.Node) { im.convertNomadJob(config, nil) }
	case strings.HasPrefix(class, "Cron") || class == "" && config.Has("job"):
		return im.convertCronJobs
	case class == "PriorityConfiguration" || class == "" && hasAlertBackend:
		return im.convertAlertBackends
	}
	return nil
}
