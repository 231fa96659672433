package dataloss_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// valueType is one way to declare a kept value. A value is identified by a serial number.
type valueType struct {
	kind       string
	namePrefix string
	column     string
	// isMasked is true if Airflow 3 does not return the entire value.
	isMasked bool
	// storedFormat is the format of the stored text, after normalizeJSON.
	storedFormat string
	// declarationFormats are equivalent declarations. Each format has one setting per line.
	declarationFormats []string
}

var valueTypes = []valueType{
	{
		kind: "variable", namePrefix: "text", storedFormat: "day-%d",
		declarationFormats: []string{"value: day-%d", `value: "day-%d"`, "value: 'day-%d'\ndescription: Documented"},
	},
	{
		kind: "variable", namePrefix: "cursor", storedFormat: `{"offset":%d,"ratio":1.5}`,
		declarationFormats: []string{"value: {offset: %d, ratio: 1.5}", "value: {ratio: 1.50, offset: %d}", `value: '{ "ratio": 15e-1, "offset": %d }'`},
	},
	{
		kind: "variable", namePrefix: "http_proxy", storedFormat: "host-%d", isMasked: true,
		declarationFormats: []string{"value: host-%d", `value: "host-%d"`, "value: host-%d\nsecret: true\nallow_plaintext: true"},
	},
	{
		kind: "variable", namePrefix: "login_secret", storedFormat: `{"password":"typed-%[1]d","user":"u%[1]d"}`, isMasked: true,
		declarationFormats: []string{"value: {user: u%[1]d, password: typed-%[1]d}", "value: {password: typed-%[1]d, user: u%[1]d}"},
	},
	{
		kind: "connection", namePrefix: "db", column: ".password", storedFormat: "password-%d",
		declarationFormats: []string{"type: http\npassword: password-%d", "type: http\npassword: 'password-%d'"},
	},
	{
		kind: "connection", namePrefix: "api", column: ".extra", storedFormat: `{"api_key":"typed-%[1]d","page":%[1]d}`,
		declarationFormats: []string{"type: http\nextra: {api_key: typed-%[1]d, page: %[1]d}", "type: http\n" + `extra: '{"page": %[1]d, "api_key": "typed-%[1]d"}'`},
	},
	{kind: "pool", namePrefix: "etl", storedFormat: "%d", declarationFormats: []string{"slots: %d", "slots: %d\ninclude_deferred: false"}},
}

// referenceType needs a fingerprint key. Without a key, an edit cannot be distinguished from a renamed reference.
var referenceType = valueType{
	kind: "variable", namePrefix: "api_token", storedFormat: "token-%d", isMasked: true,
	declarationFormats: []string{"value: ${env:TOKEN_%d_0}", "value: ${env:TOKEN_%d_1}"},
}

func (v valueType) formatStored(serial int) string { return fmt.Sprintf(v.storedFormat, serial) }

func (v valueType) formatPath(name string) string { return v.kind + "/" + name + v.column }

// editPhase is the progress of an edit of the declared value.
type editPhase int

const (
	editNone editPhase = iota
	// editPending must overwrite the live value in the next complete apply.
	editPending
	// editInterrupted was written by a run that was killed, possibly before it updated the apply record.
	editInterrupted
	// editMayRepeat is an interrupted edit after which the live value changed. The next apply may write it again.
	editMayRepeat
)

// keptObject is the model of one object with `drift: keep`.
type keptObject struct {
	valueType

	name           string
	previousName   string // set until a rename is complete
	hasRenamedFrom bool
	isRemoved      bool
	declared       int // the serial number of the declared value
	variant        int // selects one of declarationFormats

	expected     string // the live value
	edit         editPhase
	isUnrecorded bool // no apply has completed since the object was declared
	isAdopted    bool // the object existed when it was declared
}

func (o *keptObject) formatID() string { return o.kind + "/" + o.name }

// layout holds the formatting options that do not change the meaning of the file.
type layout struct {
	seed              uint64 // determines the order of sections, objects and settings
	hasFileLevelDrift bool
	endsWithOwner     bool
}

func (s *simulation) formatConfig() string {
	random := rand.New(rand.NewPCG(s.layout.seed, 0))
	declarationsByKind := map[string][]string{}
	isRenaming := false
	for _, object := range s.objects {
		isRenaming = isRenaming || object.previousName != ""
		settings := strings.Split(fmt.Sprintf(object.declarationFormats[object.variant%len(object.declarationFormats)], object.declared), "\n")
		if !s.layout.hasFileLevelDrift {
			settings = append(settings, "drift: keep")
		}
		if object.hasRenamedFrom {
			settings = append(settings, "renamed_from: "+object.previousName)
		}
		if !object.isRemoved {
			declaration := "  " + object.name + ":\n    " + strings.Join(shuffle(random, settings), "\n    ") + "\n"
			declarationsByKind[object.kind] = append(declarationsByKind[object.kind], declaration)
		}
	}
	sections := []string{"prune: true\n"}
	if s.layout.hasFileLevelDrift {
		sections = append(sections, "drift: keep\n")
	}
	for _, kind := range []string{"variable", "connection", "pool"} {
		if declarations := declarationsByKind[kind]; len(declarations) > 0 {
			sections = append(sections, kind+"s:\n"+strings.Join(shuffle(random, declarations), ""))
		}
	}
	body := strings.Join(shuffle(random, sections), "")
	if s.layout.endsWithOwner && !isRenaming {
		return body + "owner: data\n"
	}
	return "owner: data\n" + body
}

func shuffle(random *rand.Rand, items []string) []string {
	shuffledItems := slices.Clone(items)
	random.Shuffle(len(shuffledItems), func(i, j int) { shuffledItems[i], shuffledItems[j] = shuffledItems[j], shuffledItems[i] })
	return shuffledItems
}

// normalizeJSON sorts the keys of a JSON map and removes its whitespace. It returns any other text unchanged.
func normalizeJSON(text string) string {
	var fields map[string]any
	if json.Unmarshal([]byte(text), &fields) != nil {
		return text
	}
	normalizedJSON, _ := json.Marshal(fields) // decoded JSON always marshals
	return string(normalizedJSON)
}
