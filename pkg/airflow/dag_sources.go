package airflow

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
)

// DAGSource is the file from which Airflow last loaded a DAG, and the result of that file's last parse.
type DAGSource struct {
	DAGID       string `json:"dag_id"`
	File        string `json:"fileloc"`
	Description string `json:"description"`
	// HasImportError is true if the file has failed to import since the DAG was loaded. The other fields are then those
	// of the last success.
	HasImportError bool `json:"has_import_errors"`
	// FileToken identifies File in RequestRescan.
	FileToken string `json:"file_token"`

	IsActive *bool `json:"is_active"` // Airflow 2
	IsStale  bool  `json:"is_stale"`  // Airflow 3
}

// FileName returns the last element of File.
func (s DAGSource) FileName() string { return path.Base(s.File) }

// IsLoaded reports whether the last parse of the file succeeded and defined the DAG.
func (s DAGSource) IsLoaded() bool {
	return !s.HasImportError && !s.IsStale && (s.IsActive == nil || *s.IsActive)
}

// ListDAGSources returns, by DAG ID, at least the sources of the DAGs in ids that Airflow has ever loaded and that the
// account is permitted to read. If ids has more than a few elements, it sends one request for each page of DAGs.
func (c *Client) ListDAGSources(ctx context.Context, ids []string) (map[string]DAGSource, error) {
	listAll := func(ctx context.Context) ([]DAGSource, error) { return c.listDAGSourcesByPattern(ctx, "") }
	sources, err := c.ListOrGet(ctx, ids, false, listAll, c.getDAGSource)
	if err != nil {
		return nil, fmt.Errorf("list the files of DAGs: %w", err)
	}
	sourcesByID := make(map[string]DAGSource, len(sources))
	for _, source := range sources {
		sourcesByID[source.DAGID] = source
	}
	return sourcesByID, nil
}

func (c *Client) getDAGSource(ctx context.Context, id string) (DAGSource, error) {
	sources, err := c.listDAGSourcesByPattern(ctx, id)
	if i := slices.IndexFunc(sources, func(source DAGSource) bool { return source.DAGID == id }); i >= 0 {
		return sources[i], nil
	}
	return DAGSource{}, cmp.Or(err, ErrNotFound)
}

func (c *Client) listDAGSourcesByPattern(ctx context.Context, pattern string) ([]DAGSource, error) {
	version, err := c.GetVersion(ctx)
	if err != nil {
		return nil, err
	}
	query := version.newAllDAGsQuery(pattern)
	return newPathPaginator("/dags", query, "dags", func(source DAGSource) string { return source.DAGID }).listAll(ctx, c)
}

// RequestRescan makes Airflow 3 search for new files in the bundle of one of the DAGs in ids, which it otherwise does
// only every refresh_interval. It does nothing on Airflow 2, or if Airflow has loaded none of those DAGs.
func (c *Client) RequestRescan(ctx context.Context, ids []string) error {
	server, err := c.getServer(ctx)
	if err != nil || !server.version.RescansOnParseRequest {
		return err
	}
	sources, err := c.ListDAGSources(ctx, ids)
	for _, id := range ids {
		// A request to parse any file also refreshes that file's bundle.
		if token := sources[id].FileToken; token != "" {
			return server.rest.sendRequest(ctx, http.MethodPut, formatObjectPath("parseDagFile", token), nil, nil).checkError()
		}
	}
	return err
}
