package holds

import (
	"context"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/resource"
)

// tagsByDAG has the tags of each DAG.
type tagsByDAG map[string][]string

// loadTags sends no request unless an active hold in entries selects DAGs by tag.
func (s *Store) loadTags(ctx context.Context, entries []*holdEntry) (tagsByDAG, error) {
	needsTags := slices.ContainsFunc(entries, func(entry *holdEntry) bool { return !entry.isExpired && entry.id.SelectsByTag() })
	if !needsTags || s.airflow == nil {
		return tagsByDAG{}, nil
	}
	return s.airflow.GetDAGTags(ctx, "")
}

func (e *holdEntry) matchesDAG(dag airflow.DAG) bool {
	return e.id.MatchesTagged(resource.KindDAG.ID(dag.ID), dag.Tags)
}

func (e *holdEntry) filterMatchingDAGs(dagIDs []string, tags tagsByDAG) []string {
	return slices.DeleteFunc(slices.Clone(dagIDs), func(dagID string) bool { return !e.matchesDAG(airflow.DAG{ID: dagID, Tags: tags[dagID]}) })
}
