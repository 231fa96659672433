//go:build live

package deploy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"go.yaml.in/yaml/v4"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestNomadJobRunsLeaderAndStandby(t *testing.T) {
	airflow := harness.AcquireAirflow3(t)
	nomad := harness.AcquireNomad(t)
	credentials := api.VariableItems{"SPECIAL_CHARS": `a "b" #c $d &\`, "DAMPER_GIT_TOKEN": gittest.Token}
	for _, assignment := range append(airflow.Env(), nomad.Env()...) {
		name, value, _ := strings.Cut(assignment, "=")
		credentials[name] = value
	}
	_, _, err := nomad.Client.Variables().Create(&api.Variable{Path: "nomad/jobs/damper", Items: credentials}, nil)
	requireNoError(t, err)
	repository := gittest.New(t)
	repository.Commit(map[string]string{
		"state/main.yaml":    "owner: platform\njobs:\n  feed:" + formatSleepJob("1"),
		"state/teams/a.yaml": `variables: {day: "{{ ds }} ${NOMAD_JOB_NAME}", special_chars: "${env:SPECIAL_CHARS}"}`,
	})

	runCommand(t, t.TempDir(), nomad.Env(), harness.FindProgram(t, "nomad"), "job", "run", "-detach", "-var", "git="+repository.ServeHTTP().RepositoryURL,
		"-var", "replicas=2", "-var", "driver=raw_exec", "-var", "binary="+harness.BuildBinary(t), getDeployFilePath(t, "damper.nomad.hcl"))
	for _, job := range []string{"damper", "feed"} {
		harness.WaitUntil(t, "the rollout of "+job, func() bool {
			deployment, _, _ := nomad.Client.Jobs().LatestDeployment(job, nil)
			return deployment != nil && deployment.Status == api.DeploymentStatusSuccessful
		})
	}
	for key, expected := range map[string]string{"day": "{{ ds }} ${NOMAD_JOB_NAME}", "special_chars": credentials["SPECIAL_CHARS"]} {
		if actual := airflow.QueryValue("select val from variable where key = $1", key); actual != expected {
			t.Errorf("%s is %q, expected %q", key, actual, expected)
		}
	}
	services, _, err := nomad.Client.Services().Get("damper", nil)
	requireNoError(t, err)
	countByRole := map[string]int{}
	for _, registration := range services {
		countByRole[serviceURL(fmt.Sprintf("http://%s:%d", registration.Address, registration.Port)).getStatus().Role]++
	}
	if countByRole["leader"] != 1 || countByRole["standby"] != 1 {
		t.Errorf("role counts = %v, expected 1 leader and 1 standby", countByRole)
	}
}

// No cluster is available, so this test runs the binary with the manifest's arguments and sends its probes.
func TestKubernetesManifestArgumentsAndProbes(t *testing.T) {
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Args      []string
						Liveness  probe `yaml:"livenessProbe"`
						Readiness probe `yaml:"readinessProbe"`
					}
				}
			}
		}
	}
	requireNoError(t, yaml.NewDecoder(strings.NewReader(readFile(t, getDeployFilePath(t, "kubernetes.yaml")))).Decode(&deployment))
	container := deployment.Spec.Template.Spec.Containers[0]
	damper := harness.New(t, harness.AcquireAirflow3(t))
	address := harness.FindFreeAddress(t)

	repository := gittest.New(t)
	repository.Commit(map[string]string{"state/main.yaml": "pools: {etl: 1}"})
	server := repository.ServeHTTPS()
	damper.Setenv("SSL_CERT_FILE", server.CertificateFile)
	damper.Setenv("DAMPER_GIT_TOKEN", gittest.Token)
	args := slices.Clone(container.Args)
	args[slices.Index(args, "--git")+1] = server.RepositoryURL
	args[slices.Index(args, ":8484")] = address
	damper.Start(args...)
	pod := serviceURL("http://" + address)
	for _, containerProbe := range []probe{container.Liveness, container.Readiness} {
		harness.WaitUntil(t, containerProbe.HTTPGet.Path, func() bool {
			statusCode, _ := pod.sendGet(containerProbe.HTTPGet.Path)
			return statusCode == http.StatusOK
		})
	}
	if status := pod.getStatus(); status.States["in_sync"] != 1 {
		t.Errorf("status after readiness = %+v, expected 1 object in sync", status)
	}
	assertContains(t, damper.ExpectExit(1, args...).Stderr, "address already in use", "--listen")
}

func TestAlertRulesPassPromtool(t *testing.T) {
	promtool := harness.FindProgram(t, "promtool")
	runCommand(t, "", nil, promtool, "check", "rules", getDeployFilePath(t, "alerts.yml"))
	runCommand(t, "", nil, promtool, "test", "rules", "testdata/alerts_test.yml")
}
