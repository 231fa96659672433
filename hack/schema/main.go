// Command schema writes the JSON Schema of damper's configuration, from the Go types and their doc comments.
package main

import (
	"encoding"
	"encoding/json"
	"log"
	"maps"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

const outputPath = "config/damper.schema.json"

func main() {
	schema, err := generateSchema()
	if err == nil {
		err = os.WriteFile(outputPath, schema, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// generateSchema must run in the repository root, because it reads the doc comments from pkg/.
func generateSchema() ([]byte, error) {
	reflector := &jsonschema.Reflector{FieldNameTag: "yaml", RequiredFromJSONSchemaTags: true, Anonymous: true, Mapper: mapCustomType}
	if err := reflector.AddGoComments("github.com/damper-ctl/damper", "pkg", jsonschema.WithFullComment()); err != nil {
		return nil, err
	}
	root := reflector.Reflect(loader.File{})
	root.Title = "damper"
	fileSchema := root.Definitions["File"]
	fileSchema.PatternProperties = map[string]*jsonschema.Schema{"^x-": jsonschema.TrueSchema}
	environments, _ := fileSchema.Properties.Get("environments")
	environments.AdditionalProperties = &jsonschema.Schema{Ref: root.Ref}

	// No field of the file has these types, which are alternatives to a number.
	maps.Copy(root.Definitions, reflector.Reflect(desired.Autoscaling{}).Definitions)
	maps.Copy(root.Definitions, reflector.Reflect(desired.SlotSource{}).Definitions)
	for _, name := range []string{"Pool", "PoolWindow"} {
		slots, _ := root.Definitions[name].Properties.Get("slots")
		slots.Type = ""
		slots.AnyOf = []*jsonschema.Schema{newRefSchema("integer"), newRefSchema("SlotSource")}
	}

	root.Definitions["DefaultArgs"].AdditionalProperties = nil // any other key is an operator's argument

	for name, definition := range root.Definitions {
		relaxSchema(definition)
		if shortForm := shortFormByType[name]; shortForm != nil {
			definition.AnyOf = append(definition.AnyOf, shortForm)
		}
	}
	root.Definitions["scalar"] = newAnyOfSchema(newTypeSchema("string"), newTypeSchema("number"), newTypeSchema("boolean"), newTypeSchema("null"))
	root.Definitions["integer"] = newAnyOfSchema(newTypeSchema("integer"), newPatternSchema(`^-?\d+$`), newRefSchema("placeholder"))
	root.Definitions["number"] = newAnyOfSchema(newTypeSchema("number"), newPatternSchema(`^-?[\d.]+$`), newRefSchema("placeholder"))
	root.Definitions["boolean"] = newAnyOfSchema(newTypeSchema("boolean"), newPatternSchema(`^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$`), newRefSchema("placeholder"))
	root.Definitions["duration"] = newAnyOfSchema(newPatternSchema(`^(\d+(\.\d+)?[a-zA-Z]+)+$`), &jsonschema.Schema{Const: 0}, newRefSchema("placeholder"))
	root.Definitions["drift"] = newAnyOfSchema(&jsonschema.Schema{Const: desired.Revert}, &jsonschema.Schema{Const: desired.Keep}, newRefSchema("placeholder"))
	root.Definitions["placeholder"] = newAnyOfSchema(newTypeSchema("null"), &jsonschema.Schema{Type: "string", Pattern: `\$\{values\.`})
	root.Definitions["placeholder"].Description = "A reference to a value, or null, which removes a setting in an environment."
	schemaJSON, err := json.MarshalIndent(root, "", "  ")
	return append(schemaJSON, '\n'), err
}

func newTypeSchema(name string) *jsonschema.Schema { return &jsonschema.Schema{Type: name} }

func newRefSchema(name string) *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/" + name} }

func newAnyOfSchema(alternatives ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: alternatives}
}

func newPatternSchema(pattern string) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: pattern}
}

// shortFormByType contains the schema of the short form that each type's DecodeNode accepts in addition to a map.
var shortFormByType = map[string]*jsonschema.Schema{
	"Pool":      newRefSchema("integer"),
	"Host":      newRefSchema("integer"),
	"HostPool":  newRefSchema("scalar"),
	"HostQuery": newAnyOfSchema(newRefSchema("scalar"), newTypeSchema("array")),
	"Include":   newTypeSchema("string"),
	"Program":   newRefSchema("scalar"),
	"Variable":  {Not: &jsonschema.Schema{Type: "object", AnyOf: []*jsonschema.Schema{{Required: []string{"value"}}, {Required: []string{"file"}}}}},
}

// mapCustomType returns the schema of a type whose YAML form differs from its Go structure, or nil.
func mapCustomType(goType reflect.Type) *jsonschema.Schema {
	switch goType {
	case reflect.TypeFor[yamlnode.Node](), reflect.TypeFor[desired.Value](), reflect.TypeFor[desired.Schedule](), reflect.TypeFor[desired.Ports](),
		reflect.TypeFor[desired.Callbacks](), reflect.TypeFor[desired.Assets]():
		return &jsonschema.Schema{Comments: "free-form"}
	case reflect.TypeFor[secret.Text](), reflect.TypeFor[desired.SSHFile](), reflect.TypeFor[desired.Param]():
		return newRefSchema("scalar")
	case reflect.TypeFor[desired.TextValue]():
		return newAnyOfSchema(newRefSchema("scalar"), &jsonschema.Schema{Type: "object", Required: []string{desired.OutputKey}})
	case reflect.TypeFor[time.Duration]():
		return newRefSchema("duration")
	case reflect.TypeFor[desired.Count]():
		return newAnyOfSchema(newRefSchema("integer"), &jsonschema.Schema{Const: "auto"}, newRefSchema("Autoscaling"))
	case reflect.TypeFor[desired.Drift]():
		return newRefSchema("drift")
	}
	if reflect.PointerTo(goType).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return newRefSchema("scalar")
	}
	return nil
}

// relaxSchema makes schema accept what the decoder accepts: any scalar for a string,
// quoted numbers and booleans, a single item for a list, and null or a value reference for any type.
func relaxSchema(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	schema.Description = strings.Join(strings.Fields(schema.Description), " ")
	relaxSchema(schema.Items)
	relaxSchema(schema.AdditionalProperties)
	for field := schema.Properties.Oldest(); field != nil; field = field.Next() {
		// Replace the Go field name that starts a doc comment by the YAML key.
		if name, remainder, _ := strings.Cut(field.Value.Description, " "); name != "" {
			field.Value.Description = "`" + field.Key + "` " + remainder
		}
		relaxSchema(field.Value)
	}
	strictSchema := *schema
	strictSchema.Description = ""
	var relaxedSchema *jsonschema.Schema
	switch schema.Type {
	case "":
		return
	case "string":
		relaxedSchema = newRefSchema("scalar")
	case "integer", "number", "boolean":
		relaxedSchema = newRefSchema(schema.Type)
	case "array":
		relaxedSchema = newAnyOfSchema(&strictSchema, newRefSchema("scalar"))
	default:
		relaxedSchema = newAnyOfSchema(&strictSchema, newRefSchema("placeholder"))
	}
	relaxedSchema.Description = schema.Description
	*schema = *relaxedSchema
}
