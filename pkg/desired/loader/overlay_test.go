package loader_test

import (
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

var environmentFixture = loadertest.Files{
	"main.yaml": `
owner: data
values: {tag: old, big: {slots: 9, description: shared}}
pools: {short: 8, long: {slots: 4, description: stays}, gone: 1, referred: "${values.big}"}
variables: {image: "v${values.tag}", limits: {value: {rows: 5, strict: true}, description: stays}, a.b: 1, prod_only: "${values.prod}"}
environments:
  prod: {values: {prod: 1}}
  staging:
    values: {tag: staged}
    pools: {short: {include_deferred: true}, long: 2, gone: null, referred: 3}
    variables: {limits: {rows: 1}, prod_only: null}
`,
	"team.yaml": "environments: {staging: {pools: {extra: 1}}}",
}

func TestEnvironmentMergesMapsAndRemovesNulls(t *testing.T) {
	state := environmentFixture.MustLoadState(t, loader.Selection{Env: "staging"})
	shortFormPool := state.Pools["short"]
	longFormPool := state.Pools["long"]
	referencedPool := state.Pools["referred"]
	limits := state.Variables["limits"]
	switch {
	case shortFormPool.Slots != 8 || !shortFormPool.IncludeDeferred, longFormPool.Slots != 2 || *longFormPool.Description != "stays",
		referencedPool.Slots != 3 || *referencedPool.Description != "shared", state.Pools["gone"] != nil, state.Pools["extra"] == nil:
		t.Errorf("unexpected pools: %+v %+v %+v", shortFormPool, longFormPool, referencedPool)
	case limits.Stored.Text.Reveal() != `{"rows":1,"strict":true}` || *limits.Description != "stays":
		t.Errorf("unexpected variable limits: %+v", limits)
	case state.Variables["image"].Stored.Text.Reveal() != "vstaged", state.FullOwner() != "data/staging":
		t.Errorf("variable image = %+v, owner = %s; expected vstaged and data/staging", state.Variables["image"], state.FullOwner())
	}
}

func TestSetFlagsOverrideEnvironment(t *testing.T) {
	state := environmentFixture.MustLoadState(t, loader.Selection{Env: "staging", SetFlags: []string{"values.tag=1.10", "pools.long=7", "variables.a.b=x=y", "pools.extra=null"}})
	if state.Variables["image"].Stored.Text.Reveal() != "v1.10" || state.Pools["long"].Slots != 7 || state.Variables["a.b"].Stored.Text.Reveal() != "x=y" || state.Pools["extra"] != nil {
		t.Errorf("--set flags were not applied: %+v", state)
	}
}

func TestInvalidSelectionsAreRejected(t *testing.T) {
	for expected, selection := range map[string]loader.Selection{
		"select one with --env: prod, staging":                               {},
		"did you mean `staging`?":                                            {Env: "stagin"},
		"no `lonng` in `pools`; did you mean `long`?":                        {Env: "prod", SetFlags: []string{"pools.lonng=1"}},
		"neither declares nor references the value `tga`; did you mean `tag": {Env: "prod", SetFlags: []string{"values.tga=1"}},
		"--set pools.long: pools.long.slots: expected a ":                    {Env: "prod", SetFlags: []string{"pools.long=x"}},
		"expected a path and a value":                                        {Env: "prod", SetFlags: []string{"hunter2"}},
	} {
		_, err := environmentFixture.ReadTree(t).BuildState(selection)
		loadertest.AssertErrorContains(t, err, expected)
	}
}

func TestDriftDefaultAppliesOnlyToItsFile(t *testing.T) {
	state := loadertest.Files{
		"a.yaml": "drift: Keep\npools: {kept: 1, own: {slots: 1, drift: revert}}\nvariables: {kept: {a: 1}}",
		"b.yaml": "pools: {other: 1}",
	}.MustLoadState(t, loader.Selection{})
	if state.Pools["kept"].Drift != desired.Keep || state.Variables["kept"].Drift != desired.Keep || state.Pools["own"].Drift == desired.Keep || state.Pools["other"].Drift == desired.Keep {
		t.Errorf("expected drift: keep only on the objects named kept: %+v", state.Pools)
	}
}
