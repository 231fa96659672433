package airflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"

	"golang.org/x/sync/errgroup"
)

const (
	pageSize        = 100 // Airflow's default maximum; a server may configure a lower maximum
	maxListAttempts = 4
	maxRowCount     = 1_000_000

	// expensiveFirstPageSize is small because only the pages after the first can be read concurrently.
	expensiveFirstPageSize = 10
)

// paginator reads a collection page by page.
type paginator[T any] struct {
	rowsField   string // the response field that contains the rows
	getKey      func(T) string
	requestPage func(context.Context, *server, pageRange) response
	// isExpensive is true if one row costs about as much server time as a whole request.
	isExpensive bool
	// describeCauses returns the known causes of status 500. Only listReadable requires it.
	describeCauses func(Capabilities) string
}

type pageRange struct{ offset, limit int }

type page[T any] struct {
	rows       []T
	totalCount int
}

// newPathPaginator returns a paginator for a path below the API root, on either version.
func newPathPaginator[T any](path string, query url.Values, rowsField string, getKey func(T) string) paginator[T] {
	return paginator[T]{
		rowsField: rowsField,
		getKey:    getKey,
		requestPage: func(ctx context.Context, server *server, bounds pageRange) response {
			return server.rest.sendGet(ctx, path, newPageQuery(query, bounds)).omitDetail()
		},
	}
}

func newPageQuery(query url.Values, bounds pageRange) url.Values {
	pageQuery := url.Values{"limit": {strconv.Itoa(bounds.limit)}, "offset": {strconv.Itoa(bounds.offset)}}
	maps.Copy(pageQuery, query)
	return pageQuery
}

// listAll returns every row; the order of the rows must be stable. Airflow paginates by offset without
// a snapshot, so a write between two pages can hide a row. An inconsistent list is read again.
func (p paginator[T]) listAll(ctx context.Context, client *Client) ([]T, error) {
	server, err := client.getServer(ctx)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		rows, err := p.listOnce(ctx, client, server)
		if !errors.Is(err, ErrInconsistent) || attempt == maxListAttempts {
			return rows, err
		}
		p.isExpensive = false // the computed page size may have exceeded the server's maximum
	}
}

// listOnce reads every page once, and returns ErrInconsistent if the pages disagree.
func (p paginator[T]) listOnce(ctx context.Context, client *Client, server *server) ([]T, error) {
	firstRange := pageRange{limit: pageSize}
	if p.isExpensive {
		firstRange.limit = expensiveFirstPageSize
	}
	firstPage, err := p.readPage(ctx, server, firstRange)
	firstPageSize := len(firstPage.rows)
	switch {
	case err != nil:
		return nil, err
	case firstPage.totalCount > maxRowCount:
		return nil, fmt.Errorf("total_entries %d exceeds the limit of %d rows", firstPage.totalCount, maxRowCount)
	case firstPageSize == 0 && firstPage.totalCount > 0:
		return nil, ErrInconsistent
	}
	// Each page starts at the last row of the previous page. Comparing only the totals would miss a delete that is
	// concurrent with an insert.
	overlap := min(max(firstPageSize-1, 0), 1)
	ranges := p.computeRanges(server.version, firstPageSize, overlap, firstPage.totalCount)
	client.webSession.expectRequests(len(ranges))
	pages := make([]page[T], len(ranges))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrency)
	for i, bounds := range ranges {
		group.Go(func() (err error) {
			pages[i], err = p.readPage(ctx, server, bounds)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if client.isPaced {
		return p.listDistinctRows(append([]page[T]{firstPage}, pages...)), nil
	}
	return p.mergePages(firstPage, pages, overlap)
}

// computeRanges returns the ranges after the first page. firstPageSize may be the server's maximum page size.
func (p paginator[T]) computeRanges(version Version, firstPageSize, overlap, totalCount int) []pageRange {
	remainingCount := totalCount - firstPageSize
	stride := firstPageSize - overlap
	if p.isExpensive && firstPageSize == expensiveFirstPageSize && remainingCount > stride {
		// Pages of equal size finish at the same time, which keeps all workers in use until the end.
		pageCount := max(version.PageConcurrency, (remainingCount-1)/(pageSize-overlap)+1)
		stride = (remainingCount-1)/pageCount + 1
	}
	var ranges []pageRange
	for offset := firstPageSize; offset < totalCount; offset += stride {
		ranges = append(ranges, pageRange{offset: offset - overlap, limit: stride + overlap})
	}
	return ranges
}

// mergePages verifies that no row is missing that existed throughout the list. If the pages overlap, the total may change:
// a concurrent apply creates and deletes its lock, which is the last pool.
func (p paginator[T]) mergePages(firstPage page[T], laterPages []page[T], overlap int) ([]T, error) {
	previous := firstPage
	rowCount := len(firstPage.rows)
	for _, page := range laterPages {
		isContiguous := page.totalCount == previous.totalCount
		if overlap > 0 && len(page.rows) > 0 {
			isContiguous = p.getKey(page.rows[0]) == p.getKey(previous.rows[len(previous.rows)-1])
		}
		if !isContiguous || len(page.rows) == 0 {
			return nil, ErrInconsistent
		}
		rowCount += len(page.rows) - overlap
		previous = page
	}
	rows := p.listDistinctRows(append([]page[T]{firstPage}, laterPages...))
	if len(rows) != rowCount || rowCount != previous.totalCount {
		return nil, ErrInconsistent
	}
	return rows, nil
}

func (p paginator[T]) listDistinctRows(pages []page[T]) []T {
	rows := make([]T, 0, pages[0].totalCount)
	seenKeys := make(map[string]bool, pages[0].totalCount)
	for _, page := range pages {
		for _, row := range page.rows {
			if key := p.getKey(row); !seenKeys[key] {
				seenKeys[key] = true
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (p paginator[T]) readPage(ctx context.Context, server *server, bounds pageRange) (page[T], error) {
	var body map[string]json.RawMessage
	pageResponse := p.requestPage(ctx, server, bounds)
	if err := pageResponse.decodeJSON(&body); err != nil {
		return page[T]{}, err
	}
	// A response that lacks either field must not be interpreted as an empty list.
	var result page[T]
	rowsErr := json.Unmarshal(body[p.rowsField], &result.rows)
	totalErr := json.Unmarshal(body["total_entries"], &result.totalCount)
	if rowsErr != nil || totalErr != nil || result.rows == nil {
		return page[T]{}, pageResponse.newNotAirflowError()
	}
	return result, nil
}
