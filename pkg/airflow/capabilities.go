package airflow

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Version is a server's release and its capabilities. Its Check methods validate objects against them.
type Version struct {
	Major, Minor, Patch int
	Text                string // such as "3.1.8" or "2.10.5+composer"
	Capabilities
}

func (v Version) String() string { return "Airflow " + v.Text }

var releasePattern = regexp.MustCompile(`^(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?`)

// ParseVersion parses the version that a server reports. A suffix such as rc1, .dev0 or +astro.2 is ignored.
func ParseVersion(text string) (Version, error) {
	match := releasePattern.FindStringSubmatch(text)
	if match == nil {
		return Version{}, fmt.Errorf("parse Airflow version %q: expected MAJOR.MINOR.PATCH", text)
	}
	var numbers release
	for i := range numbers {
		numbers[i], _ = strconv.Atoi(match[i+1]) // an absent patch number parses as 0
	}
	return Version{Major: numbers[0], Minor: numbers[1], Patch: numbers[2], Text: text, Capabilities: newCapabilities(numbers)}, nil
}

// release is a major, a minor and a patch number.
type release [3]int

func (r release) isAtLeast(major, minor, patch int) bool {
	return slices.Compare(r[:], []int{major, minor, patch}) >= 0
}

// Capabilities is the behaviour that differs between Airflow releases, with default settings.
type Capabilities struct {
	// APIVersion is 1 for /api/v1, and 2 for /api/v2. It selects the format of requests.
	APIVersion int
	HasBulkAPI bool
	// PageConcurrency is the number of concurrent expensive pages that saturates the default number of workers.
	PageConcurrency        int
	FiltersRunsByUpdatedAt bool
	// HasCurrentUserEndpoint is true if /ui/auth/me returns the caller's username.
	HasCurrentUserEndpoint bool
	// RescansOnParseRequest is true if a request to parse one file also searches its bundle for new files.
	RescansOnParseRequest bool

	// HasTeams is true if pools, variables and connections have a team, which only multi-team mode accepts.
	HasTeams bool
	// HasFABProvider is true if the API for roles and users is under /auth/fab/v1. HasUserGroups is true if FAB has groups.
	HasFABProvider bool
	HasUserGroups  bool

	HasIncludeDeferred bool
	// ReportsScheduledSlots is true if a pool has scheduled_slots, and DAGs can be filtered by their pause state.
	ReportsScheduledSlots bool
	// AcceptsUnlimitedSlots and AcceptsZeroSlots are false if one such pool fails every listing that contains it.
	AcceptsUnlimitedSlots  bool
	AcceptsZeroSlots       bool
	AddressesPoolWithSlash bool

	AddressesVariableWithSlash        bool
	AddressesVariableWithLeadingSlash bool
	FiltersVariablesByKey             bool
	// CreateOverwritesVariable is true if creating an existing variable replaces it instead of failing.
	CreateOverwritesVariable bool
	// ParsesVariables is true if the API parses a JSON value, masks it and serialises it again.
	ParsesVariables bool
	// ListsUndecryptableVariables is true if a listing has a null for such a value instead of failing.
	ListsUndecryptableVariables bool

	ShowsPasswordPresence bool
	ListsConnectionExtra  bool
	// ValidatesStoredExtra is true if every read of a connection whose extra is not a JSON object fails.
	ValidatesStoredExtra bool
	// DecodesURIQuery is true if each value in the query of a connection URI is decoded as JSON, if possible.
	DecodesURIQuery bool

	// A name is masked if it contains one of sensitiveWords, or equals one of sensitiveNames.
	sensitiveWords, sensitiveNames []string
	normalizesSeparators           bool // api-key matches api_key
	splitsCamelCase                bool // privateKey matches private_key
	// MasksMapsAtAnyDepth is false if sensitive keys that are nested deeper than maxMaskDepth are not masked.
	MasksMapsAtAnyDepth bool

	// AuditMasksAllValues is true if the audit log masks a variable's value and the values of extra under any name.
	AuditMasksAllValues bool
	// AuditLogsPauseDirection is false if the event of an API request has is_paused false for a pause and an unpause alike.
	AuditLogsPauseDirection bool
	// AuditHidesEventsWithoutDAG is true if /eventLogs omits, without an error, every event that has no dag_id unless the
	// account may read all audit logs (Admin). Those are the events of pools, variables, connections and batch pauses.
	AuditHidesEventsWithoutDAG bool
	// HasPatternAlternatives is true if a|b in dag_id_pattern matches either. HasPrefixPattern is true if there is dag_id_prefix_pattern.
	HasPatternAlternatives bool
	HasPrefixPattern       bool
	// HasDraining is true if a DAG has a scheduling_state of active, draining or paused.
	HasDraining bool
}

// newCapabilities is the table of releases. No entry has an upper bound above the
// newest known release, 3.4.1, so a later release gets the behaviour of 3.4.1.
func newCapabilities(r release) Capabilities {
	since := r.isAtLeast
	capabilities := Capabilities{
		APIVersion:             1,
		HasBulkAPI:             since(3, 0, 0),
		PageConcurrency:        4,
		FiltersRunsByUpdatedAt: since(2, 6, 0),
		HasCurrentUserEndpoint: since(3, 2, 0),
		RescansOnParseRequest:  since(3, 0, 0),

		HasTeams:       since(3, 2, 0),
		HasFABProvider: since(2, 9, 0),
		HasUserGroups:  since(3, 0, 0),

		ReportsScheduledSlots:  since(2, 6, 0),
		HasIncludeDeferred:     since(2, 7, 0),
		AcceptsUnlimitedSlots:  since(3, 1, 8),
		AcceptsZeroSlots:       r != release{3, 1, 7},
		AddressesPoolWithSlash: since(3, 0, 5),

		AddressesVariableWithSlash:        !since(3, 0, 0) || since(3, 0, 2),
		AddressesVariableWithLeadingSlash: since(3, 0, 2),
		FiltersVariablesByKey:             since(3, 0, 0),
		CreateOverwritesVariable:          !since(3, 0, 0),
		ParsesVariables:                   since(3, 0, 0),
		ListsUndecryptableVariables:       !since(3, 0, 0) || since(3, 3, 0),

		ShowsPasswordPresence: since(3, 0, 0),
		ListsConnectionExtra:  since(3, 0, 0),
		ValidatesStoredExtra:  since(3, 0, 0),
		DecodesURIQuery:       since(3, 1, 6),

		sensitiveWords: slices.Concat(
			listWordsIf(true, "api_key apikey authorization keyfile_dict passphrase passwd password private_key secret service_account token"),
			listWordsIf(since(2, 11, 1) && !since(3, 0, 0) || since(3, 1, 6), "proxies proxy"),
			listWordsIf(since(3, 1, 8), "access_key connection_string"),
			listWordsIf(since(3, 2, 2), "auth_header bearer dsn service_key webhook_url"),
		),
		sensitiveNames:       listWordsIf(since(3, 4, 1), "app_key certificate credential keytab kube_config oauth routing_key thumbprint write_key"),
		normalizesSeparators: since(3, 3, 0),
		splitsCamelCase:      since(3, 4, 0),
		MasksMapsAtAnyDepth:  since(3, 2, 2),

		AuditMasksAllValues:        since(3, 3, 0),
		AuditLogsPauseDirection:    !since(3, 0, 0) || since(3, 1, 0),
		AuditHidesEventsWithoutDAG: since(3, 4, 0),
		HasPatternAlternatives:     since(3, 2, 0),
		HasPrefixPattern:           since(3, 2, 2),
		HasDraining:                since(3, 4, 0),
	}
	if since(3, 0, 0) {
		capabilities.APIVersion = 2
		capabilities.PageConcurrency = 3
	}
	return capabilities
}

func listWordsIf(condition bool, words string) []string {
	if !condition {
		return nil
	}
	return strings.Fields(words)
}

// ReturnsVariablesVerbatim reports whether the API returns a JSON variable value as stored, without re-serialising it.
func (c Capabilities) ReturnsVariablesVerbatim() bool { return !c.ParsesVariables }
