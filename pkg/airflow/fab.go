package airflow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

const (
	fabAPIRoot     = "/auth/fab/v1"
	fabPackageName = "apache-airflow-providers-fab"
)

// ErrNoFAB means that the server has no API for roles and users.
var ErrNoFAB = errors.New("roles and users require the FAB auth manager, but this Airflow does not serve its API at " + fabAPIRoot)

// newFABClient returns the client of the API for roles and users. Before 2.9, that API is part of Airflow's own.
func (c *Client) newFABClient(server *server) restClient {
	rest := server.rest
	if server.version.HasFABProvider {
		rest.baseURL = c.url + fabAPIRoot
	}
	return rest
}

// sendFABRequest sends one request to the API for roles and users. body may be nil.
func (c *Client) sendFABRequest(ctx context.Context, method, path string, query url.Values, body []byte) response {
	server, err := c.getServer(ctx)
	if err != nil {
		return response{err: loginError{err}} // err is already classified
	}
	return c.newFABClient(server).sendRequest(ctx, method, path, query, body)
}

// listFAB returns every row of collection, in the stable order of orderField.
func (c *Client) listFAB[T any](ctx context.Context, collection, orderField string, getKey func(T) string) ([]T, error) {
	if _, err := c.getServer(ctx); err != nil {
		return nil, fmt.Errorf("list %s: %w", collection, err)
	}
	requestPage := func(ctx context.Context, server *server, bounds pageRange) response {
		return c.newFABClient(server).sendGet(ctx, "/"+collection, newOrderedPageQuery(orderField, bounds))
	}
	rows, err := paginator[T]{rowsField: collection, getKey: getKey, requestPage: requestPage}.listAll(ctx, c)
	switch {
	case err == nil:
		return rows, nil
	case c.indicatesNoFAB(ctx, err):
		err = ErrNoFAB
	}
	return nil, fmt.Errorf("list %s: %w", collection, err)
}

// indicatesNoFAB reports whether listErr is the response of another auth manager. The simple auth manager
// responds to any path with its login page, or with status 500 if the installation lacks that page.
func (c *Client) indicatesNoFAB(ctx context.Context, listErr error) bool {
	if errors.Is(listErr, ErrServer) {
		_, err := c.getFABRelease(ctx)
		return errors.Is(err, ErrNoFAB)
	}
	return errors.Is(listErr, ErrNotFound) || errors.Is(listErr, ErrNotAirflow)
}

// getFABRelease returns the version of the installed FAB provider, or ErrNoFAB.
func (c *Client) getFABRelease(ctx context.Context) (release, error) {
	type providerJSON struct {
		Name    string `json:"package_name"`
		Version string `json:"version"`
	}
	providers, err := newPathPaginator("/providers", nil, "providers", func(provider providerJSON) string { return provider.Name }).listAll(ctx, c)
	if err != nil {
		return release{}, fmt.Errorf("read the version of the FAB provider: %w", err)
	}
	index := slices.IndexFunc(providers, func(provider providerJSON) bool { return provider.Name == fabPackageName })
	if index < 0 {
		return release{}, ErrNoFAB
	}
	version, err := ParseVersion(providers[index].Version)
	return release{version.Major, version.Minor, version.Patch}, err
}

// CanRevokePermissions reports whether UpdateRole removes permissions. Before FAB provider 3.8.1 it only adds them.
func (c *Client) CanRevokePermissions(ctx context.Context) (bool, error) {
	version, err := c.GetVersion(ctx)
	if err != nil || version.APIVersion == 1 {
		return false, err
	}
	fabRelease, err := c.getFABRelease(ctx)
	return fabRelease.isAtLeast(3, 8, 1), err
}

// getFABObject reads the object name of collection. It returns ErrNotFound if there is none.
func (c *Client) getFABObject[T any](ctx context.Context, collection, name string) (T, error) {
	return c.fetchObjectJSON[T](ctx, name, func(server *server) response {
		return c.newFABClient(server).sendGet(ctx, formatObjectPath(collection, name), nil)
	})
}

// deleteFABObject reads the object afterwards, because the status of a successful delete differs between releases.
func (c *Client) deleteFABObject(ctx context.Context, collection, name string) error {
	deleteResponse := c.sendFABRequest(ctx, http.MethodDelete, formatObjectPath(collection, name), nil, nil)
	if err := deleteResponse.checkObjectError(name); err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	_, err := c.getFABObject[namedJSON](ctx, collection, name)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err == nil:
		return deleteResponse.newUnconfirmedError(fmt.Sprintf("%q still exists", name))
	}
	return err
}

// namedJSON is how FAB's API refers to an action, a resource or a role.
type namedJSON struct {
	Name string `json:"name"`
}
