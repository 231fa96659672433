package nomad

import (
	"context"
	"errors"
	"maps"

	"github.com/hashicorp/nomad/api"
)

// GetVariable reads a variable, or returns ErrNotFound.
func (c *Client) GetVariable(ctx context.Context, namespace, path string) (*api.Variable, error) {
	var variable api.Variable
	_, err := c.api.Raw().Query("/v1/var/"+path, &variable, newQueryOptions(ctx, namespace))
	return &variable, c.wrapError(ctx, operation{"read Nomad variable " + path, namespace, `"read" on variables under damper/`}, err)
}

// ListVariables lists the variables whose paths begin with prefix, without their items.
func (c *Client) ListVariables(ctx context.Context, namespace, prefix string) ([]*api.VariableMetadata, error) {
	variables, _, err := c.api.Variables().PrefixList(prefix, newQueryOptions(ctx, namespace))
	if err != nil {
		return nil, c.wrapError(ctx, operation{"list Nomad variables under " + prefix, namespace, `"list" on variables under damper/`}, err)
	}
	// Without the "list" capability Nomad returns an empty list, but without "read" it
	// returns an error. "read" implies "list", so a permitted read confirms the empty list.
	if len(variables) == 0 && namespace != AllNamespaces {
		if _, err := c.GetVariable(ctx, namespace, prefix+"-"); err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return variables, nil
}

// CompareAndSwapVariable writes a variable if its ModifyIndex equals index (0 if it must not
// exist), and returns the new index. Otherwise it returns ErrConflict, unless the
// stored items equal items, as they do when a write is retried after a lost response.
func (c *Client) CompareAndSwapVariable(ctx context.Context, namespace, path string, items map[string]string, index uint64) (uint64, error) {
	variable := &api.Variable{Namespace: namespace, Path: path, Items: items, ModifyIndex: index}
	writtenVariable, _, err := c.api.Variables().CheckedUpdate(variable, newWriteOptions(ctx, namespace))
	if conflict, ok := errors.AsType[api.ErrCASConflict](err); ok && maps.Equal(conflict.Conflict.Items, variable.Items) {
		return conflict.Conflict.ModifyIndex, nil
	}
	if err == nil && writtenVariable.ModifyIndex == 0 {
		err = newMissingFieldError("ModifyIndex")
	}
	if err != nil {
		return 0, c.wrapError(ctx, operation{"write Nomad variable " + path, namespace, `"write" on variables under damper/`}, err)
	}
	return writtenVariable.ModifyIndex, nil
}

// DeleteVariable deletes a variable if its ModifyIndex equals index, and
// otherwise returns ErrConflict. It returns nil if the variable does not exist.
func (c *Client) DeleteVariable(ctx context.Context, namespace, path string, index uint64) error {
	_, err := c.api.Variables().CheckedDelete(path, index, newWriteOptions(ctx, namespace))
	if conflict, ok := errors.AsType[api.ErrCASConflict](err); ok && conflict.Conflict.ModifyIndex == 0 {
		return nil
	}
	return c.wrapError(ctx, operation{"delete Nomad variable " + path, namespace, `"destroy" on variables under damper/`}, err)
}
