package jobspec

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Digest returns a hash of the spec's text. It does not depend on comments, whitespace, or the values
// that ${env:} and ${file:} resolve to. Stored fingerprints cover it, so its input must not change.
func (s *Spec) Digest() string {
	digest := sha256.New()
	if s.Tree != nil {
		writeNonZeroFields(digest, reflect.ValueOf(s.decodeTree(new(yamlnode.Decoder), formatForDigest)))
	} else {
		writeTokens(digest, s.HCL)
		_, _ = digest.Write([]byte(s.formatVars(formatForDigest)))
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// ComputeJobDigest returns a hash of the job that the spec evaluates to. Unlike Digest, it is equal for all
// notations of one job: attributes in another order, a heredoc for a string, a local, an explicit default.
func (s *Spec) ComputeJobDigest(ctx context.Context, parser Parser, namespace, id string) (string, error) {
	job, err := s.buildJob(ctx, parser, namespace, id, func(text secret.Text) string {
		if !text.IsSecret() {
			return text.Reveal()
		}
		// Digits are valid as a string and as a number.
		hash := sha256.Sum256([]byte(formatForDigest(text)))
		return strconv.FormatUint(uint64(binary.BigEndian.Uint32(hash[:])), 10)
	})
	if err != nil {
		return "", err
	}
	job = Canonicalize(job)
	slices.SortFunc(job.TaskGroups, func(a, b *api.TaskGroup) int { return strings.Compare(*a.Name, *b.Name) })
	digest := sha256.New()
	writeNonZeroFields(digest, reflect.ValueOf(job))
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// formatForDigest returns text with its references unexpanded. A literal is included
// even if its key makes it secret, so that an edit of max_tokens changes the digest.
func formatForDigest(text secret.Text) string {
	if template, ok := text.Template(); ok {
		return template
	}
	return text.Reveal()
}

// writeTokens writes the tokens of HCL text, omitting comments and whitespace.
func writeTokens(w io.Writer, text string) {
	tokens, _ := hclsyntax.LexConfig([]byte(text), "", hcl.InitialPos) // Load has validated text
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenComment && token.Type != hclsyntax.TokenNewline {
			_, _ = fmt.Fprintf(w, "%d:%s", len(token.Bytes), token.Bytes)
		}
	}
}

// writeNonZeroFields writes the non-zero fields of target, sorted by name. A hash of the job's JSON would
// change whenever Nomad's library gains a field, so a damper upgrade would rerun every batch job.
func writeNonZeroFields(w io.Writer, target reflect.Value) {
	parts := map[string]reflect.Value{}
	switch target.Kind() {
	case reflect.Pointer, reflect.Interface:
		writeNonZeroFields(w, target.Elem())
		return
	case reflect.Struct:
		for i := range target.NumField() {
			if !target.Field(i).IsZero() {
				parts[target.Type().Field(i).Name] = target.Field(i)
			}
		}
	case reflect.Map:
		for key, element := range target.Seq2() {
			parts[key.String()] = element
		}
	case reflect.Slice:
		for i := range target.Len() {
			parts[strconv.Itoa(i)] = target.Index(i)
		}
	default:
		_, _ = fmt.Fprintf(w, "%q", fmt.Sprint(target))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		_, _ = fmt.Fprintf(w, "%q(", name)
		writeNonZeroFields(w, parts[name])
		_, _ = io.WriteString(w, ")")
	}
}
