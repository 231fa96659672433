package runner

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/damper-ctl/damper/pkg/secret"
)

// digestIterations makes it expensive to brute-force a secret from a progress record.
const digestIterations = 50_000

// saltedDigest identifies a set of texts that may be secret, as SALT:HASH. It is empty for an empty set.
type saltedDigest string

func newSaltedDigest(texts ...secret.Text) saltedDigest {
	return computeSaltedDigest(rand.Text(), texts)
}

func computeSaltedDigest(salt string, texts []secret.Text) saltedDigest {
	if len(texts) == 0 {
		return ""
	}
	values := make([]string, len(texts))
	for i, text := range texts {
		values[i] = text.Reveal()
	}
	slices.Sort(values)
	hash, _ := pbkdf2.Key(sha256.New, fmt.Sprintf("%q", slices.Compact(values)), []byte(salt), digestIterations, 16) // fails only for an invalid length
	return saltedDigest(salt + ":" + hex.EncodeToString(hash))
}

func (d saltedDigest) matches(texts ...secret.Text) bool {
	salt, _, _ := strings.Cut(string(d), ":")
	return d == computeSaltedDigest(salt, texts)
}
