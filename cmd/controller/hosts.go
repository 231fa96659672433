package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/hosts"
	"github.com/damper-ctl/damper/pkg/report"
)

func newHostsCommand(a *app) *cobra.Command {
	var (
		query        hosts.Query
		selectionKey string
		output       outputFormat
	)
	cmd := &cobra.Command{
		Use:   "hosts [NAME]...",
		Short: "List and query the declared hosts",
		Long: "List the declared hosts, or those that match a query. Names and flags accept globs; a host must match one\n" +
			"value of each filter that is set. It needs no network, and exits 1 if a query matches no host.",
		Example: "  damper hosts -f state/\n  damper hosts -f state/ --queue workers --tag 'gpu*'\n  damper hosts -f state/ --queue workers --pick report/copy",
		RunE: func(_ *cobra.Command, names []string) error {
			query.Name = append(query.Name, names...)
			return a.runHosts(query, selectionKey, output)
		},
	}
	a.addConfigFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&query.Name, "name", nil, "equivalent to passing `GLOB` as an argument")
	flags.StringArrayVar(&query.Queue, "queue", nil, "match a queue by `GLOB`; repeatable")
	flags.StringArrayVar(&query.OS, "os", nil, "match the operating system by `GLOB`; repeatable")
	flags.StringArrayVar(&query.Tag, "tag", nil, "match a tag by `GLOB`; repeatable")
	flags.StringVar(&selectionKey, "pick", "", "show only the host that the query selects for `KEY`; a task's key is DAG/TASK")
	output.addFlagWithFormats(cmd, formatText, formatJSON)
	return cmd
}

func (a *app) runHosts(query hosts.Query, selectionKey string, format outputFormat) error {
	if err := query.Validate(); err != nil {
		return err
	}
	state, err := a.loadState()
	if err != nil {
		return err
	}
	matches := state.FindHosts(query)
	switch {
	case len(matches) == 0 && (selectionKey != "" || !query.IsZero()):
		return fmt.Errorf("nothing in `hosts` matches %s", query)
	case selectionKey != "":
		matches = []hosts.Host{hosts.SelectByKey(matches, selectionKey)}
	}
	declarations := make([]*desired.Host, len(matches))
	for i, match := range matches {
		declarations[i] = state.Hosts[match.Name]
	}
	if format == formatJSON {
		return printHostsJSON(declarations)
	}
	return printHostsTable(declarations)
}

// hostsDocument is the output of `damper hosts -o json`.
type hostsDocument struct {
	Format int       `json:"format"`
	Hosts  []hostRow `json:"hosts"`
}

type hostRow struct {
	Name        string         `json:"name"`
	Address     string         `json:"address"`
	Pool        string         `json:"pool"`
	Size        int            `json:"size"`
	OS          string         `json:"os,omitempty"`
	Queues      []string       `json:"queues,omitempty"`
	Tags        []string       `json:"tags,omitempty"`
	PortsByPool map[string]int `json:"ports,omitempty"`
}

func printHostsJSON(declarations []*desired.Host) error {
	document := hostsDocument{Format: 1, Hosts: []hostRow{}}
	for _, host := range declarations {
		portsByPool := map[string]int{}
		for _, port := range host.Ports {
			portsByPool[port.Pool] = port.Number
		}
		document.Hosts = append(document.Hosts, hostRow{
			Name:        host.Name,
			Address:     host.Address,
			Pool:        host.Pool.Name,
			Size:        *host.Size,
			OS:          host.OS,
			Queues:      host.Queues,
			Tags:        host.Tags,
			PortsByPool: portsByPool,
		})
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func printHostsTable(declarations []*desired.Host) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	writeRow := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(report.EscapeControlChars(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	writeRow("HOST", "ADDRESS", "POOL", "SIZE", "OS", "QUEUES", "TAGS", "PORTS")
	for _, host := range declarations {
		var ports []string
		for _, port := range host.Ports {
			ports = append(ports, fmt.Sprintf("%s=%d", port.Pool, port.Number))
		}
		writeRow(host.Name, host.Address, host.Pool.Name, strconv.Itoa(*host.Size), host.OS,
			strings.Join(host.Queues, ","), strings.Join(host.Tags, ","), strings.Join(ports, ","))
	}
	return table.Flush()
}
