package desired_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
	"github.com/damper-ctl/damper/pkg/resource"
)

func TestSelectorMatchesIDs(t *testing.T) {
	selector, err := resource.ParseSelector([]string{"Pool/etl", "variable/a*", "*/x[1]"})
	if err != nil {
		t.Fatal(err)
	}
	for id, expected := range map[resource.ID]bool{
		resource.KindPool.ID("etl"): true, resource.KindPool.ID("etl2"): false, resource.KindVariable.ID("a/b"): true, resource.KindJob.ID("x[1]"): true, resource.KindJob.ID("x1"): true,
	} {
		if selector.Matches(id) != expected {
			t.Errorf("Matches(%s) = %t, expected %t", id, !expected, expected)
		}
	}
	_, err = resource.ParseID("pools/etl")
	loadertest.AssertErrorContains(t, err, "did you mean `pool`?")
}
