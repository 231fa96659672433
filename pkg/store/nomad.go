package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/nomad"
)

const (
	nomadMaxPathLength = 128
	nomadItemName      = "record"
)

// Nomad stores records in one namespace, as variables at damper/TABLE/KEY.
type Nomad struct {
	client    *nomad.Client
	namespace string

	mu sync.Mutex
	// Nomad lists variables without their items. Caching each table's last
	// listing reduces the next listing to one request, plus one request for each changed variable.
	cacheByTable map[string]map[string]Item
}

// NewNomad returns a Store that keeps records in the Nomad variables of namespace.
func NewNomad(client *nomad.Client, namespace string) *Nomad {
	return &Nomad{client: client, namespace: namespace, cacheByTable: map[string]map[string]Item{}}
}

// ListNomadNamespaces lists the namespaces where the token can list records of table.
func ListNomadNamespaces(ctx context.Context, client *nomad.Client, table string) ([]string, error) {
	variables, err := client.ListVariables(ctx, nomad.AllNamespaces, formatNomadPath(table, ""))
	var namespaces []string
	for _, variable := range variables {
		namespaces = append(namespaces, variable.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), err
}

func formatNomadPath(table, key string) string { return "damper/" + table + "/" + key }

// EncodeKey implements Store.
func (n *Nomad) EncodeKey(table, name string) (string, bool) {
	return encodeKey(name, nomadMaxPathLength-len(formatNomadPath(table, "")), func(r rune) bool {
		return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_/", r))
	})
}

// Get implements Store.
func (n *Nomad) Get(ctx context.Context, table, key string) (Item, error) {
	variable, err := n.client.GetVariable(ctx, n.namespace, formatNomadPath(table, key))
	if errors.Is(err, nomad.ErrNotFound) {
		return Item{}, ErrNotFound
	}
	if err != nil {
		return Item{}, err
	}
	return Item{Key: key, Text: variable.Items[nomadItemName], Revision: variable.ModifyIndex}, nil
}

// List implements Store.
func (n *Nomad) List(ctx context.Context, table string) ([]Item, error) {
	prefix := formatNomadPath(table, "")
	variables, err := n.client.ListVariables(ctx, n.namespace, prefix)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	cachedItems := maps.Clone(n.cacheByTable[table])
	n.mu.Unlock()

	items := make([]Item, len(variables))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nomad.MaxConcurrency)
	for i, variable := range variables {
		key := strings.TrimPrefix(variable.Path, prefix)
		items[i] = cachedItems[key]
		if items[i].Revision == variable.ModifyIndex {
			continue
		}
		group.Go(func() (err error) {
			items[i], err = n.Get(ctx, table, key)
			if errors.Is(err, ErrNotFound) {
				return nil // deleted since the listing
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(item Item) bool { return item.Revision == 0 })

	cachedItems = make(map[string]Item, len(items))
	for _, item := range items {
		cachedItems[item.Key] = item
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cacheByTable[table] = cachedItems
	return items, nil
}

// Swap implements Store.
func (n *Nomad) Swap(ctx context.Context, table string, item Item) (uint64, error) {
	path := formatNomadPath(table, item.Key)
	revision, err := n.client.CompareAndSwapVariable(ctx, n.namespace, path, map[string]string{nomadItemName: item.Text}, item.Revision)
	if err != nil {
		return 0, wrapNomadConflict(path, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if cachedItems := n.cacheByTable[table]; cachedItems != nil {
		item.Revision = revision
		cachedItems[item.Key] = item
	}
	return revision, nil
}

// Delete implements Store.
func (n *Nomad) Delete(ctx context.Context, table string, item Item) error {
	path := formatNomadPath(table, item.Key)
	return wrapNomadConflict(path, n.client.DeleteVariable(ctx, n.namespace, path, item.Revision))
}

func wrapNomadConflict(path string, err error) error {
	if errors.Is(err, nomad.ErrConflict) {
		return fmt.Errorf("write Nomad variable %s: %w", path, ErrConflict)
	}
	return err
}
