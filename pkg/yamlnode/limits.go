package yamlnode

// Limits on one file, far above the requirements of a configuration with 50,000 objects.
const (
	MaxDepth = 100
	// MaxExpansion is the number of bytes that aliases or substitutions may add. See Node.ExpandedSize.
	MaxExpansion = 64 << 20
	// MaxNodes limits the result of EstimateNodeCount for one YAML or JSON text.
	MaxNodes = 1_000_000
)

// MaxNodesMessage is the error message for a text that exceeds MaxNodes.
const MaxNodesMessage = "exceeds the limit of 1,000,000 nodes, counted by separators such as commas and colons; split it"

// nodeOverheadBytes is the estimated size of a node in bytes, excluding its text.
const nodeOverheadBytes = 32

// EstimateNodeCount counts the separators that can start a node of YAML or JSON, without parsing text: the YAML library
// has no size limit, and allocates several hundred bytes for each node before it returns a document. The count includes
// the separators inside strings, because a string that contains JSON is parsed later.
func EstimateNodeCount(text string) int {
	nodeCount := 0
	for i := range len(text) {
		switch text[i] {
		case ',', '[', '{':
			nodeCount++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' { // YAML also has non-ASCII line breaks
				nodeCount++
			}
		}
	}
	return nodeCount
}

// CountNodes returns the number of values in the node, counting a shared node at each occurrence.
func (n *Node) CountNodes() int {
	nodeCount := 1
	for _, item := range n.Items {
		nodeCount += item.CountNodes()
	}
	for _, field := range n.Fields {
		nodeCount += field.Value.CountNodes()
	}
	return nodeCount
}

// ExpandedSize estimates the size of the node in bytes, counting a shared node at each occurrence.
func (n *Node) ExpandedSize() int {
	size := nodeOverheadBytes + len(n.Text.Reveal())
	for _, item := range n.Items {
		size += item.ExpandedSize()
	}
	for _, field := range n.Fields {
		size += len(field.Key) + field.Value.ExpandedSize()
	}
	return size
}
