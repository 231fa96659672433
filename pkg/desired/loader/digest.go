package loader

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/damper-ctl/damper/pkg/yamlnode"
)

// Records on the servers store these digests, so their inputs must not change between releases.

func (t *Tree) computeDigest(selection Selection) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%x %q %q", t.documentsHash, selection.Env, selection.SetFlags)
	var parsedPaths []string
	for _, file := range t.files {
		if !file.isImporterInput {
			parsedPaths = append(parsedPaths, file.path)
		}
	}
	t.reader.WriteDigest(digest, parsedPaths...)
	return hex.EncodeToString(digest.Sum(nil))
}

// hashDocuments must be called before mergeFiles, which releases the documents.
func (t *Tree) hashDocuments() []byte {
	digest := sha256.New()
	var buffer []byte
	for _, file := range t.files {
		for _, document := range file.documents {
			buffer = appendNode(buffer[:0], document)
			digest.Write(buffer)
		}
	}
	return digest.Sum(nil)
}

func appendNode(buffer []byte, node *yamlnode.Node) []byte {
	buffer = appendText(append(buffer, byte(node.Kind)), node.Text.Reveal())
	buffer = binary.AppendUvarint(buffer, uint64(len(node.Items)+len(node.Fields)))
	for _, item := range node.Items {
		buffer = appendNode(buffer, item)
	}
	for _, field := range node.Fields {
		buffer = appendNode(appendText(buffer, field.Key), field.Value)
	}
	return buffer
}

func appendText(buffer []byte, text string) []byte {
	return append(binary.AppendUvarint(buffer, uint64(len(text))), text...)
}

func (t *Tree) computeLegacyDigest(selection Selection) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%x %q %q", t.contentHash.Sum(nil), selection.Env, selection.SetFlags)
	t.reader.WriteDigest(digest)
	return hex.EncodeToString(digest.Sum(nil))
}
