//go:build live

package nomad

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

func TestProbesIdentifyTheLabRelease(t *testing.T) {
	client, err := New(Config{Address: harness.AcquireNomad(t).URL})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, r := range releases {
		expected := strings.HasPrefix(r.version, "1.") // the lab runs the last 1.x release
		if actual, err := client.runsAtLeast(t.Context(), api.DefaultNamespace, r); err != nil || actual != expected {
			t.Errorf("runsAtLeast(%s) = %t, %v; expected %t", r.version, actual, err, expected)
		}
	}
}
