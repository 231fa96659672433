package desired_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

// BenchmarkHostQueries loads as many DAGs as hosts. Each DAG's query matches one host, a rack of ten, or all of them.
func BenchmarkHostQueries(b *testing.B) {
	for _, benchmark := range []struct{ name, query string }{
		{"name", "{name: wHOST, os: debian}"},
		{"rack", "{tag: rackRACK, name: 'w*'}"},
		{"all", "{os: 'deb*'}"},
	} {
		for _, hostCount := range []int{500, 2000} {
			b.Run(fmt.Sprint(benchmark.name, "/", hostCount), func(b *testing.B) {
				var hosts, dags strings.Builder
				for i := range hostCount {
					query := strings.NewReplacer("HOST", fmt.Sprint(i), "RACK", fmt.Sprint(i/10)).Replace(benchmark.query)
					fmt.Fprintf(&hosts, "  w%d: {os: debian, tags: [rack%d]}\n", i, i/10)
					fmt.Fprintf(&dags, "  d%d: {tasks: {t: {ssh: uptime, host: %s}}}\n", i, query)
				}
				tree := loadertest.Files{"s.yaml": "hosts:\n" + hosts.String() + "dags:\n" + dags.String()}.ReadTree(b)
				for b.Loop() {
					if _, err := tree.BuildState(loader.Selection{}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
