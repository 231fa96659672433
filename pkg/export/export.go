// Package export writes the live state of the servers as a damper configuration file.
package export

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/importer"
	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Exporter reads objects from the servers. A server whose client is nil is skipped.
type Exporter struct {
	Airflow *airflow.Client
	Nomad   *nomad.Client
	Only    resource.Selector
}

const driftKeepComment = `With this line, damper adopts what follows and changes none of it until you edit it here.
Remove the line to have changes on the servers reverted, but first give "drift: keep" to
each value that tasks write.`

const referencesComment = `
Each env reference replaces a live value that may be a secret. Set the environment variable
to that value before you edit the object or remove this line; while it is unset, the object is not written.`

// sectionReaders contains the function that reads each exportable kind. The table in
// package resource provides the order of the kinds, their section keys and their servers.
var sectionReaders = map[resource.Kind]func(Exporter, context.Context, *section) error{
	resource.KindPool:       Exporter.readPools,
	resource.KindVariable:   Exporter.readVariables,
	resource.KindConnection: Exporter.readConnections,
	resource.KindRole:       Exporter.readRoles,
	resource.KindUser:       Exporter.readUsers,
	resource.KindDAG:        Exporter.readDAGs,
	resource.KindJob:        Exporter.readJobs,
}

// Export returns the configuration file. It fails if any read fails, so that a
// partial export is never mistaken for a complete one.
func (e Exporter) Export(ctx context.Context) ([]byte, error) {
	var sections []*section
	var readers errgroup.Group
	for _, kind := range e.selectKinds() {
		section := &section{kind: kind}
		sections = append(sections, section)
		readers.Go(func() error { return sectionReaders[kind](e, ctx, section) })
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	fields := []yamlnode.Field{{Key: "drift", Value: newStringNode("keep"), Comment: driftKeepComment}}
	for _, section := range sections {
		if !section.isEmpty() {
			fields = append(fields, section.buildField())
		}
	}
	document, references := importer.ExternalizeSecrets(&yamlnode.Node{Kind: yamlnode.Map, Fields: fields})
	if len(references) > 0 {
		document.Fields[0].Comment += referencesComment
	}
	return yamlnode.Encode(document), nil
}

// selectKinds returns the exportable kinds that Only matches, Airflow's before Nomad's.
func (e Exporter) selectKinds() []resource.Kind {
	var kinds []resource.Kind
	if e.Airflow != nil {
		kinds = append(kinds, resource.ServerAirflow.Kinds()...)
	}
	if e.Nomad != nil {
		kinds = append(kinds, resource.ServerNomad.Kinds()...)
	}
	return slices.DeleteFunc(kinds, func(kind resource.Kind) bool {
		isNamed := slices.ContainsFunc(e.Only, func(id resource.ID) bool { return id.Kind == kind })
		return sectionReaders[kind] == nil || !e.Only.MatchesKind(kind) || isExportedOnRequest(kind) && !isNamed
	})
}
