package main

import (
	"bytes"
	"testing"

	"github.com/damper-ctl/damper/config"
)

func TestSchemaIsUpToDate(t *testing.T) {
	t.Chdir("../..")
	schema, err := generateSchema()
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(schema, config.Schema) {
		t.Errorf("%s is stale; run `make generate`", outputPath)
	}
}
