package airflow

import (
	"context"
	"errors"
	"fmt"
)

// maxUnreadableRows limits a partial listing. More unreadable rows indicate a fault of the server, such as a wrong Fernet key.
const maxUnreadableRows = 10

// PartialList is a collection without the rows for which Airflow fails a whole page with status 500.
// Its pages are not checked for concurrent writes, so it does not prove that an object is absent.
type PartialList[T any] struct {
	Objects []T
	// UnreadablePositions locates each omitted row, such as `after "region"`. Airflow does not return its name.
	UnreadablePositions []string
	// KnownCauses describes the rows that this release cannot return.
	KnownCauses string
}

// listReadable bisects each page that fails with status 500, down to the rows that cause it.
func (p paginator[T]) listReadable(ctx context.Context, client *Client) (PartialList[T], error) {
	server, err := client.getServer(ctx)
	if err != nil {
		return PartialList[T]{}, err
	}
	// A page without rows succeeds unless the failure is independent of the rows.
	emptyPage, err := p.readPage(ctx, server, pageRange{offset: maxRowCount, limit: 1})
	if err != nil {
		return PartialList[T]{}, err
	}
	list := PartialList[T]{KnownCauses: p.describeCauses(server.version.Capabilities)}
	position := "at the start"
	failedPageEnd := 0
	for offset := 0; offset < emptyPage.totalCount; {
		limit := pageSize
		if offset < failedPageEnd {
			limit = max((failedPageEnd-offset)/2, 1)
		}
		// Only the failure of a single row is conclusive, so only that request is retried.
		page, err := p.readPage(withIdempotent(ctx, limit == 1), server, pageRange{offset: offset, limit: limit})
		switch {
		case errors.Is(err, ErrServer) && limit > 1:
			failedPageEnd = min(offset+limit, emptyPage.totalCount)
		case errors.Is(err, ErrServer) && len(list.UnreadablePositions) < maxUnreadableRows:
			list.UnreadablePositions = append(list.UnreadablePositions, position)
			offset++
			failedPageEnd = 0
		case err != nil:
			return PartialList[T]{}, err
		case page.totalCount != emptyPage.totalCount || len(page.rows) == 0:
			return PartialList[T]{}, ErrInconsistent
		default:
			list.Objects = append(list.Objects, page.rows...)
			offset += len(page.rows)
			position = fmt.Sprintf("after %q", p.getKey(page.rows[len(page.rows)-1]))
		}
	}
	return list, nil
}

func convertPartialList[T, U any](list PartialList[T], convert func(T) U) PartialList[U] {
	convertedList := PartialList[U]{UnreadablePositions: list.UnreadablePositions, KnownCauses: list.KnownCauses}
	for _, row := range list.Objects {
		convertedList.Objects = append(convertedList.Objects, convert(row))
	}
	return convertedList
}

// The following functions return the known causes of status 500 in a listing, or "" if there is none.

func describePoolFailures(c Capabilities) string {
	switch {
	case !c.AcceptsZeroSlots:
		return "a pool with slots: 0 or -1"
	case !c.AcceptsUnlimitedSlots:
		return "a pool with slots: -1"
	}
	return ""
}

func describeVariableFailures(c Capabilities) string {
	longInteger := fmt.Sprintf("a variable that contains an integer of more than %d digits", maxIntegerDigits)
	switch {
	case !c.ParsesVariables:
		return ""
	case c.ListsUndecryptableVariables:
		return longInteger
	}
	return "a variable that Airflow cannot decrypt, or " + longInteger
}

func describeConnectionFailures(c Capabilities) string {
	if c.ValidatesStoredExtra {
		return "a connection that Airflow cannot decrypt, or one whose `extra` is not a JSON object"
	}
	return "a connection that Airflow cannot decrypt"
}
