package desired

import (
	"cmp"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/jobspec"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// loadDefinition reads the job's spec at load time, so that later changes on disk do not affect the state.
func (j *Job) loadDefinition(decoder *yamlnode.Decoder, reader *fileset.Reader) {
	switch {
	case j.Spec != nil:
		j.Spec = flagSpecSecrets(j.Spec)
		j.Definition = jobspec.LoadInline(decoder, j.Spec)
	case j.File != "":
		if j.Vars != nil {
			j.Vars = flagSensitiveNonBooleans(j.Vars)
		}
		filePos := j.node.Get("file").Pos
		j.Definition = jobspec.Load(decoder, reader, filePos, yamlnode.ResolveRelative(filePos, j.File), j.Vars)
	default:
		return
	}
	if j.OnDemand {
		j.Params = j.Params.withImplicitParams(j.Definition.Outline.ListDispatchParams())
	} else {
		j.Definition.CheckReconcilable(decoder)
	}
	// A mismatch is an error: renaming the job to its key could start a duplicate of the running job.
	outline := j.Definition.Outline
	if outline.ID != "" && outline.ID != j.ID {
		decoder.Errorf(j.Pos, "the key names job `%s`, but the spec has ID `%s`; they must be equal", j.ID, outline.ID)
	}
	j.Namespace = cmp.Or(j.Namespace, outline.Namespace)
	if outline.Namespace != "" && outline.Namespace != j.Namespace {
		decoder.Errorf(j.Pos, "the key names namespace `%s`, but the spec has namespace `%s`", j.Namespace, outline.Namespace)
	}
}

// flagSensitiveNonBooleans is like flagSensitiveValues, but skips booleans such
// as use_proxy, which can change the structure of the entire job.
func flagSensitiveNonBooleans(node *yamlnode.Node) *yamlnode.Node {
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if secret.IsSensitiveName(key) && child.Kind != yamlnode.Bool {
			return child.AsSecret()
		}
		return flagSensitiveNonBooleans(child)
	})
}

// freeFormKeySuffixes identifies the maps of a spec that have user-defined keys.
var freeFormKeySuffixes = []string{"env", "meta", "config", "header", "headers", "options"}

func isFreeFormSpecKey(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(freeFormKeySuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}

// flagSpecSecrets applies flagSensitiveNonBooleans to the maps that have
// user-defined keys. Nomad's own fields, such as `proxy` and `secrets_mb`, contain no secrets.
func flagSpecSecrets(node *yamlnode.Node) *yamlnode.Node {
	return node.Rewrite(func(key string, child *yamlnode.Node) *yamlnode.Node {
		if isFreeFormSpecKey(key) {
			return flagSensitiveNonBooleans(child)
		}
		return flagSpecSecrets(child)
	})
}
