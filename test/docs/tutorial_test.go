package docs_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

// tutorialAirflow is a fake or real Airflow with the objects that the tutorial's sample output shows.
type tutorialAirflow struct {
	url string
	// editVariable sets a value as the user admin.
	editVariable func(key, value string)
	getVariable  func(key string) string
}

func TestTutorialOnFake(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, fake *airflowtest.Server) {
		fake.SetPools(airflowtest.Pool{Name: "warehouse", Slots: 16})
		fake.SetVariables(airflowtest.Variable{Key: "region", Value: "us-east-1"})
		fake.SetDAGs(airflowtest.DAG{ID: "nightly"})
		runTutorial(t, tutorialAirflow{
			url: fake.URL,
			editVariable: func(key, value string) {
				variable, _ := fake.Variable(key)
				variable.Value = value
				fake.As("admin").SetVariable(variable)
			},
			getVariable: func(key string) string {
				variable, _ := fake.Variable(key)
				return variable.Value
			},
		})
	})
}

func runTutorial(t *testing.T, airflow tutorialAirflow) {
	for _, program := range []string{"git", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	damper := harness.New(t)
	damper.Setenv("HOME", damper.Dir)
	damper.WriteFile(".gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")
	terminal := newShell(t, damper)
	page := strings.NewReplacer(
		"https://airflow.example.com", airflow.url,
		"AIRFLOW_PASSWORD=...", "AIRFLOW_PASSWORD=damper",
		"127.0.0.1:8484", harness.FindFreeAddress(t),
	).Replace(readPages(t)["docs/tutorial.md"])

	var service *harness.Process
	for _, current := range parseSteps(t, page) {
		switch current.directive {
		case "":
			terminal.runStep(current)
		case "install": // test/deploy runs `make install`, which writes to the work tree
			linkProgram(t, harness.BuildBinary(t), filepath.Join(damper.Dir, ".local", "bin"), "damper")
		case "start service":
			service = terminal.start("exec " + current.code)
		case "repeat until it matches":
			harness.WaitUntil(t, "the documented result of "+current.code, func() bool {
				return current.isSatisfiedBy(terminal.start(current.code).Wait())
			})
		case "edit batch_size":
			airflow.editVariable("batch_size", "9999")
			harness.WaitUntil(t, "the repair of batch_size", func() bool { return airflow.getVariable("batch_size") == "500" })
		default:
			t.Fatalf("unknown directive %q", current.directive)
		}
	}
	if service == nil {
		t.Fatal("the tutorial does not start the service")
	}
	if result := service.Stop(); result.Code != 0 {
		t.Errorf("the service exited with code %d:\n%s", result.Code, result.Output())
	}
	if actual := airflow.getVariable("region"); actual != "us-east-1" {
		t.Errorf("the adopted variable is %q, expected us-east-1", actual)
	}
}
