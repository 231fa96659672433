package secret

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The classifier has three tests, because the cost of a wrong result differs by caller:
//
//	IsKnownCredential   refuses a write, so it avoids false positives
//	IsLikelyCredential  excludes a value from a file that users commit
//	IsHarmless          prints a value of unknown provenance, so it is an allow-list

const (
	maxHarmlessLength     = 32
	maxHarmlessJSONLength = 200
	// minRandomTokenLength is the length from which randomness can be distinguished from an abbreviation such as "k8s".
	minRandomTokenLength = 12
)

var (
	// harmlessNumberPattern excludes integers of more than 13 digits (a time in milliseconds), which may be numeric keys.
	harmlessNumberPattern = regexp.MustCompile(`^-?\d{1,13}(\.\d{1,9}){0,3}$`)
	harmlessDatePattern   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d([T ]|$))?(\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:?\d\d)?)?$`)
	// harmlessDurationPattern matches a duration as Go formats it.
	harmlessDurationPattern = regexp.MustCompile(`^(\d{1,4}h)?(\d\d?m)?\d\d?(\.\d{1,9})?s$`)
	// harmlessNamePattern matches an identifier or a path, of words that have digits only at their start or end.
	harmlessNamePattern = regexp.MustCompile(`^[_./ -]*(\d{0,4}[A-Za-z]{0,32}\d{0,4}([_./ -]+|$)){1,8}$`)
	// plainWordPattern matches one part of us-east-1, v2 or 30s. It does not match hunter2.
	plainWordPattern = regexp.MustCompile(`^([a-z]{1,12}|[a-z]{0,2}\d{1,4}|\d{1,4}[a-z]{1,3}|True|False|None)$`)
	tokenPattern     = regexp.MustCompile(`[A-Za-z0-9]+`)
	uuidPattern      = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
	// settingPattern matches the value of a setting that has a credential's name but is not a credential: a
	// boolean, a path or a template.
	settingPattern = regexp.MustCompile(`^((?i:true|false|null|none|yes|no|on|off)?$|(/[a-z][a-z0-9_.-]*){2,}$|\{\{)`)
)

// IsKnownCredential reports whether value is a credential by its name (password, api_key) or by its
// shape (a URL with a password, a PEM key, a vendor's token). name is a variable's key or a JSON key, and may be empty.
func IsKnownCredential(name, value string) bool {
	isCredentialName := func(name string) bool { return hasAnySuffix(name, credentialSuffixes) }
	return isCredentialName(name) && !settingPattern.MatchString(value) || hasSpan(value, isCredentialName)
}

// IsLikelyCredential is IsKnownCredential extended to ambiguous names, such as signing_salt, and to random tokens.
func IsLikelyCredential(name, value string) bool {
	return value != "" && (IsSecretName(name) || ContainsCredential(value) || ContainsRandomToken(value))
}

// IsHarmless reports whether value is a number, a date or a short plain word, and name suggests no credential.
// name may be a path of several names. A short JSON text is harmless if all of its keys and values are.
func IsHarmless(name, value string) bool {
	return value == "" || !suggestsCredential(name) && (isPlainValue(value) || isPlainJSON(value))
}

// IsHarmlessName reports whether name, a key of unknown provenance, is an ordinary identifier and not itself a credential.
func IsHarmlessName(name string) bool {
	return harmlessNamePattern.MatchString(name) && !ContainsRandomToken(name) && !ContainsCredential(name)
}

func isPlainJSON(text string) bool {
	if len(text) > maxHarmlessJSONLength || !jsontext.Value(text).IsValid() {
		return false
	}
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return true // the end of valid JSON
		}
		containerKind, tokenCount := decoder.StackIndex(decoder.StackDepth())
		isKey := token.Kind() == '"' && containerKind == '{' && tokenCount%2 == 1
		isValue := !isKey && (token.Kind() == '"' || token.Kind() == '0')
		if isKey && (suggestsCredential(token.String()) || !IsHarmlessName(token.String())) || isValue && !isPlainValue(token.String()) {
			return false
		}
	}
}

func isPlainValue(value string) bool {
	const maxWordCount = 4
	if harmlessNumberPattern.MatchString(value) || harmlessDatePattern.MatchString(value) || harmlessDurationPattern.MatchString(value) {
		return true
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("-_.", r) })
	isNotPlain := func(word string) bool { return !plainWordPattern.MatchString(word) }
	return len(value) <= maxHarmlessLength && len(words) <= maxWordCount && !slices.ContainsFunc(words, isNotPlain) && !ContainsCredential(value)
}

// ContainsRandomToken reports whether text contains a UUID, or a run of letters and digits that appears to be generated.
func ContainsRandomToken(text string) bool {
	return len(text) >= minRandomTokenLength && (uuidPattern.MatchString(text) || slices.ContainsFunc(tokenPattern.FindAllString(text, -1), isRandomToken))
}

// isRandomToken counts the positions at which a word ends: between a letter and a digit, and before an uppercase
// letter that follows a lowercase letter. An identifier has longer words, and fewer uppercase letters, than random
// text.
func isRandomToken(token string) bool {
	const (
		maxMeanWordLength = 3
		// A token of this length with digits inside is not an identifier, regardless of its mean word length.
		longTokenLength = 24
	)
	if len(token) < minRandomTokenLength {
		return false
	}
	var digitBoundaryCount, caseBoundaryCount, uppercaseCount int
	for i := 1; i < len(token); i++ {
		previousChar, currentChar := rune(token[i-1]), rune(token[i])
		if unicode.IsUpper(currentChar) {
			uppercaseCount++
		}
		if unicode.IsDigit(previousChar) != unicode.IsDigit(currentChar) {
			digitBoundaryCount++
		} else if unicode.IsLower(previousChar) && unicode.IsUpper(currentChar) {
			caseBoundaryCount++
		}
	}
	hasShortWords := len(token) <= (1+digitBoundaryCount+caseBoundaryCount)*maxMeanWordLength
	hasManyDigitBoundaries := digitBoundaryCount >= 5 || len(token) >= longTokenLength && digitBoundaryCount >= 2
	hasManyCaseBoundaries := caseBoundaryCount >= 3 && uppercaseCount*4 > len(token)
	return hasShortWords || hasManyDigitBoundaries || hasManyCaseBoundaries
}
