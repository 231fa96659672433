package autoscale_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
)

// sampler adds one sample each second.
type sampler struct {
	window   autoscale.Window
	settings desired.Autoscaling
	now      time.Time
}

func (s *sampler) addSamples(sampleCount, demand, liveCount int) int {
	for range sampleCount {
		s.now = s.now.Add(time.Second)
		s.window = s.window.WithSample(s.now, s.settings, demand, liveCount)
	}
	return s.window.MaxCount()
}

func TestWindowStartsTheDelayAnew(t *testing.T) {
	for name, interrupt := range map[string]func(*sampler){
		"restart":        func(s *sampler) { s.window = autoscale.Window{} },
		"outage":         func(s *sampler) { s.now = s.now.Add(10 * time.Second) },
		"new settings":   func(s *sampler) { s.settings.Max++ },
		"demand spike":   func(s *sampler) { s.addSamples(1, 20, 5) },
		"count increase": func(s *sampler) { s.addSamples(1, 0, 4) },
	} {
		s := &sampler{settings: settings}
		s.addSamples(50, 0, 5)
		interrupt(s)
		if actual := s.addSamples(60, 0, 5); actual != 5 {
			t.Errorf("%s: MaxCount = %d after 59s, expected 5", name, actual)
		}
		if actual := s.addSamples(1, 0, 5); actual != settings.Min {
			t.Errorf("%s: MaxCount = %d after 60s, expected %d", name, actual, settings.Min)
		}
	}
}

func TestWindowWithoutDelayHasTheLatestCount(t *testing.T) {
	s := &sampler{settings: settings}
	s.settings.ScaleDownDelay = 0
	if actual := s.addSamples(1, 8, 5); actual != 2 {
		t.Errorf("MaxCount = %d, expected 2", actual)
	}
}

func TestWindowEqualsTheMaximumOfAllRecentSamples(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := &sampler{settings: settings}
	s.settings.ScaleDownDelay = 5 * time.Second
	counts := []int{settings.Max} // the live count stands for the time before the first sample
	for range 2000 {
		count := 1 + random.IntN(settings.Max)
		counts = append(counts, count)
		expected := slices.Max(counts[max(0, len(counts)-6):]) // each count lasts until the next sample
		if actual := s.addSamples(1, count*settings.PerAllocation, settings.Max); actual != expected {
			t.Fatalf("MaxCount = %d after %d samples, expected %d", actual, len(counts)-1, expected)
		}
	}
}
