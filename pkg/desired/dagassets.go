package desired

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// maxAssetURILength is the length limit of Airflow 3. That of Airflow 2 is higher.
const maxAssetURILength = 1500

var (
	assetURIPattern    = regexp.MustCompile(`^[!-?A-~][!-~]*$`)
	uriPasswordPattern = regexp.MustCompile(`^[^/]*://[^/@]*:[^/@]+@`)
)

// Assets is one asset or a list of them. Each is a URI, or an object constructed with $call.
type Assets struct {
	// Node is a list, or an $import or a $call that yields an asset or a list. It is nil if omitted.
	Node *yamlnode.Node `yaml:"-"`
}

// DecodeNode decodes and validates the assets.
func (a *Assets) DecodeNode(decoder *yamlnode.Decoder, node *yamlnode.Node) {
	items := decodeObjectList(decoder, node, func(item *yamlnode.Node) {
		if err := validateAssetURI(item); err != nil {
			decoder.Errorf(item.Pos, "%v", err)
		}
	})
	switch {
	case isPythonObject(node):
		a.Node = node
	case items != nil:
		a.Node = &yamlnode.Node{Kind: yamlnode.List, Pos: node.Pos, Items: items}
	}
}

func validateAssetURI(node *yamlnode.Node) error {
	uri := node.Text.String()
	switch {
	case node.Text.IsSecret() || uriPasswordPattern.MatchString(uri):
		return errors.New("DAG files must not contain secrets, so an asset's URI cannot contain one")
	case node.Kind != yamlnode.String || !assetURIPattern.MatchString(uri):
		return fmt.Errorf("expected an asset: an ASCII URI without spaces, such as s3://bucket/key, or an object constructed with `%s`", CallKey)
	case len(uri) > maxAssetURILength:
		return fmt.Errorf("the asset's URI is longer than Airflow's limit of %d characters", maxAssetURILength)
	case strings.HasPrefix(strings.ToLower(uri), "airflow:"):
		return errors.New("the URI scheme `airflow` is reserved by Airflow")
	}
	return nil
}
