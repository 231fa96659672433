package airflowtest

import (
	"slices"
	"strings"
	"testing"
)

// Profile is the behaviour of one release, as read in that release's source. It does not
// use the client's table of capabilities, so that the contract tests compare two descriptions.
type Profile struct {
	Version string
	Major   int // 2 or 3

	SensitiveWords       []string // a name that contains one of these words is sensitive
	SensitiveNames       []string // a name that equals one of these names is sensitive
	NormalizesSeparators bool     // api-key matches api_key
	SplitsCamelCase      bool     // privateKey matches private_key

	VariableMaskDepth      int  // the masker's max_depth for a JSON variable; 0 if variables are not masked
	MasksMapsAtAnyDepth    bool // max_depth does not limit the descent into maps
	MasksJSONByVariableKey bool // a variable's own sensitive key masks every string in its JSON
	NullsUndecryptable     bool // a read of an undecryptable variable returns null instead of failing

	RendersUnlimitedSlots bool // a pool with slots -1 can be read
	ValidatesWholePool    bool // a pool's PATCH needs name, slots and include_deferred, even with an update_mask
	HasTeams              bool
	HasCurrentUser        bool // /ui/auth/me exists

	AuditsFailedWrites         bool
	AuditsPauseDirection       bool
	AuditMasksAllValues        bool
	AuditMasksBulkRequests     bool
	AuditHidesEventsWithoutDAG bool // from accounts other than Admin
}

// Profiles returns the profile of each emulated release, oldest first.
func Profiles() []Profile {
	const baseWords = "access_token api_key apikey authorization passphrase passwd password private_key secret token keyfile_dict service_account"
	addWords := func(profile *Profile, words string) {
		profile.SensitiveWords = slices.Concat(profile.SensitiveWords, strings.Fields(words))
	}

	airflow210 := Profile{Version: "2.10.0", Major: 2, SensitiveWords: strings.Fields(baseWords), AuditsFailedWrites: true, AuditsPauseDirection: true}

	airflow211 := airflow210
	airflow211.Version = "2.11.2"
	addWords(&airflow211, "proxy proxies")

	airflow30 := Profile{Version: "3.0.6", Major: 3, SensitiveWords: strings.Fields(baseWords), VariableMaskDepth: 1}

	airflow31 := airflow30
	airflow31.Version = "3.1.8"
	addWords(&airflow31, "proxy proxies access_key connection_string")
	airflow31.RendersUnlimitedSlots = true
	airflow31.AuditsPauseDirection = true

	airflow32 := airflow31
	airflow32.Version = "3.2.2"
	addWords(&airflow32, "auth_header bearer dsn service_key webhook_url")
	airflow32.VariableMaskDepth = defaultMaskDepth
	airflow32.MasksMapsAtAnyDepth = true
	airflow32.ValidatesWholePool = true
	airflow32.HasTeams = true
	airflow32.HasCurrentUser = true
	airflow32.AuditsFailedWrites = true

	airflow33 := airflow32
	airflow33.Version = "3.3.1"
	airflow33.NormalizesSeparators = true
	airflow33.MasksJSONByVariableKey = true
	airflow33.NullsUndecryptable = true
	airflow33.AuditMasksAllValues = true
	airflow33.AuditMasksBulkRequests = true

	airflow34 := airflow33
	airflow34.Version = "3.4.1"
	airflow34.SensitiveNames = strings.Fields("app_key certificate credential keytab kube_config oauth routing_key thumbprint write_key")
	airflow34.SplitsCamelCase = true
	airflow34.AuditHidesEventsWithoutDAG = true

	return []Profile{airflow210, airflow211, airflow30, airflow31, airflow32, airflow33, airflow34}
}

// GetProfile returns the profile of a release such as "3.3.1", and fails the test if there is none.
func GetProfile(t testing.TB, version string) Profile {
	t.Helper()
	profiles := Profiles()
	index := slices.IndexFunc(profiles, func(profile Profile) bool { return profile.Version == version })
	if index < 0 {
		t.Fatalf("no profile for Airflow %s", version)
	}
	return profiles[index]
}

// ForEachProfile runs test on a new server of each profile, in a subtest that is named after the release.
func ForEachProfile(t *testing.T, test func(*testing.T, *Server)) {
	for _, profile := range Profiles() {
		t.Run(profile.Version, func(t *testing.T) { test(t, NewWithProfile(t, profile)) })
	}
}
