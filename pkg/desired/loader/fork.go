package loader

import "sync"

// Fork returns a tree that shares the parsed files of t, and records its own further reads. The digest, the contents
// and the changes of a fork therefore cover one environment, as in a process that loads no other.
// Several forks may build their states concurrently.
func (t *Tree) Fork() *Tree { return t.forkWithInput(t.input) }

// ForkWithoutSecretStores returns a fork that builds its states without waiting for Vault or sops.
func (t *Tree) ForkWithoutSecretStores() *Tree {
	input := t.input
	input.OpenSecretStores = nil
	return t.forkWithInput(input)
}

func (t *Tree) forkWithInput(input Input) *Tree {
	fork := *t
	fork.input = input
	fork.reader = newReader(input)
	fork.reader.CopyReadsFrom(t.reader)
	return &fork
}

// TreeCache lets the environments of a service parse each version of the configuration once. Its zero value is empty.
type TreeCache struct {
	mu   sync.Mutex
	tree *Tree
}

// Read is equivalent to the function Read. The inputs of all calls must have the same Paths and Roots.
func (c *TreeCache) Read(input Input) *Tree {
	c.mu.Lock()
	defer c.mu.Unlock()
	// HasChanged does not detect that the cause of every error, such as an unreadable directory, is gone.
	if c.tree != nil && c.tree.IsComplete() {
		if fork := c.tree.forkWithInput(input); !fork.HasChanged() {
			return fork
		}
	}
	c.tree = Read(input)
	return c.tree.Fork()
}
