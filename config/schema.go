// Package config embeds the configuration schema that is distributed with damper.
package config

import _ "embed" // required by go:embed

// Schema is the JSON Schema of damper's configuration. `make generate` regenerates it.
//
//go:embed damper.schema.json
var Schema []byte
