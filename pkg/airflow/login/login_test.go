package login_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/airflow/login"
	"github.com/damper-ctl/damper/pkg/airflow/login/logintest"
	"github.com/damper-ctl/damper/pkg/secret"
)

func newClient(t *testing.T, url string, method airflow.Login) *airflow.Client {
	t.Helper()
	client, err := airflow.New(airflow.Config{URL: url, Login: method, InitialRetryDelay: time.Microsecond})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func updateDefaultPool(t *testing.T, client *airflow.Client) error {
	return client.UpdatePools(t.Context(), []airflow.Pool{{Name: airflow.DefaultPool, Slots: 7}})[0]
}

func assertWriteSucceeds(t *testing.T, client *airflow.Client) {
	t.Helper()
	if err := updateDefaultPool(t, client); err != nil {
		t.Fatal(err)
	}
}

func assertWriteFails(t *testing.T, client *airflow.Client, expectedError string) {
	t.Helper()
	if err := updateDefaultPool(t, client); err == nil || !strings.Contains(err.Error(), expectedError) || strings.Contains(err.Error(), logintest.SecretCanary) {
		t.Errorf("error = %v, expected one that contains %q and no secret", err, expectedError)
	}
}

// assertOneLoginPerSession asserts that a session is reused, and renewed after it expires.
func assertOneLoginPerSession(t *testing.T, server *airflowtest.Server, service *logintest.Service, method airflow.Login) {
	t.Helper()
	client := newClient(t, service.URL, method)
	assertWriteSucceeds(t, client)
	initialCount := service.LoginCount() // version detection can take two logins
	assertWriteSucceeds(t, client)
	server.ExpireTokens()
	assertWriteSucceeds(t, client)
	assertWriteSucceeds(t, client)
	if total := service.LoginCount(); initialCount > 2 || total != initialCount+1 {
		t.Errorf("%d initial logins and %d in total, expected at most 2 and then one more", initialCount, total)
	}
}

func createTempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	writeFile(t, path, content)
	return path
}

func writeFile(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

var productionLogin = login.MWAA{Environment: logintest.Environment, Region: logintest.Region}

func TestMWAA(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		service := logintest.StartMWAA(t, server)
		service.Setenv(t)
		assertOneLoginPerSession(t, server, service, productionLogin)

		assertWriteFails(t, newClient(t, service.URL, login.MWAA{Environment: "other", Region: logintest.Region}), "ResourceNotFoundException")
		assertWriteFails(t, newClient(t, service.URL, login.MWAA{Environment: logintest.Environment, Region: "us-east-1"}), "InvalidSignatureException")
		assertWriteFails(t, newClient(t, logintest.StartMWAA(t, server).URL, productionLogin), "whose web server is web.mwaa.example")

		withoutRegion := login.MWAA{Environment: logintest.Environment}
		assertWriteFails(t, newClient(t, service.URL, withoutRegion), "set mwaa.region")
		t.Setenv("AWS_REGION", logintest.Region)
		assertWriteSucceeds(t, newClient(t, service.URL, withoutRegion))
	})
}

func TestMWAAWithoutCredentials(t *testing.T) {
	service := logintest.StartMWAA(t, airflowtest.New(t, 3))
	service.Setenv(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	assertWriteFails(t, newClient(t, service.URL, productionLogin), "find AWS credentials")
	t.Setenv("AWS_CONFIG_FILE", createTempFile(t, "[default]\ncredential_process = echo "+logintest.SecretCanary+"\n"))
	assertWriteFails(t, newClient(t, service.URL, productionLogin), "credential_process failed")
}

func TestComposer(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		service := logintest.StartComposer(t, server, logintest.ServiceAccount)
		service.Setenv(t)
		assertOneLoginPerSession(t, server, service, login.Composer{})

		server.SetTokenTTL(0)
		assertWriteFails(t, newClient(t, service.URL, login.Composer{}), "IAM role")
		logintest.StartComposer(t, server, "unknown@project.iam.example").Setenv(t)
		assertWriteFails(t, newClient(t, service.URL, login.Composer{}), "HTTP 400 invalid_grant")
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", createTempFile(t, logintest.SecretCanary))
		assertWriteFails(t, newClient(t, service.URL, login.Composer{}), "GOOGLE_APPLICATION_CREDENTIALS")
	})
}

func TestKeycloak(t *testing.T) {
	server := airflowtest.New(t, 3)
	service := logintest.StartKeycloak(t, server)
	validLogin := login.Keycloak{ClientID: secret.Plain(logintest.ClientID), ClientSecret: secret.New(logintest.ClientSecret)}
	assertOneLoginPerSession(t, server, &service.Service, validLogin)

	invalidLogin := login.Keycloak{ClientID: validLogin.ClientID, ClientSecret: secret.New(logintest.SecretCanary)}
	assertWriteFails(t, newClient(t, service.URL, invalidLogin), "check client_id and client_secret")
	assertWriteFails(t, newClient(t, server.URL, validLogin), "uses the Keycloak auth manager")
	assertWriteFails(t, newClient(t, airflowtest.New(t, 2).URL, validLogin), "needs Airflow 3")
}

func TestKeycloakInnerTokenExpiryCausesOneLogin(t *testing.T) {
	for name, config := range map[string]airflow.Config{
		"client":   {Login: login.Keycloak{ClientID: secret.Plain(logintest.ClientID), ClientSecret: secret.New(logintest.ClientSecret)}},
		"password": {Username: logintest.Account, Password: secret.New(logintest.Account)},
	} {
		t.Run(name, func(t *testing.T) {
			server := airflowtest.New(t, 3)
			keycloak := logintest.StartKeycloak(t, server)
			config.URL = keycloak.URL
			client, err := airflow.New(config)
			if err != nil {
				t.Fatal(err)
			}
			assertLoginCount := func(stage string, expected int) {
				t.Helper()
				if actual := keycloak.LoginCount(); actual != expected {
					t.Errorf("login count %s = %d, expected %d", stage, actual, expected)
				}
			}
			for expiryCount := range 3 {
				assertWriteSucceeds(t, client)
				assertWriteSucceeds(t, client)
				assertLoginCount("after an expiry", expiryCount+1)
				keycloak.ExpireInnerTokens()
			}
			server.SetRole(logintest.Account, airflowtest.Viewer)
			for range 5 {
				assertWriteFails(t, client, "check its role")
			}
			assertLoginCount("without the permission", 4)
		})
	}
}

func TestKeycloakCredentialExpiresBeforeInnerToken(t *testing.T) {
	keycloak := logintest.StartKeycloak(t, airflowtest.New(t, 3))
	method := login.Keycloak{ClientID: secret.Plain(logintest.ClientID), ClientSecret: secret.New(logintest.ClientSecret)}
	startedAt := time.Now()
	credential, err := method.Credential(t.Context(), airflow.Endpoint{HTTP: http.DefaultClient, URL: keycloak.URL, Major: 3})
	if err != nil || credential.ExpiresAt.Sub(startedAt) < logintest.InnerTokenTTL/2 || time.Until(credential.ExpiresAt) >= logintest.InnerTokenTTL {
		t.Errorf("ExpiresAt = %v (error %v), expected shortly before %v from now", credential.ExpiresAt, err, logintest.InnerTokenTTL)
	}
}

func TestAccountIsThatOfTheAuditLog(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		aws := logintest.StartMWAA(t, server)
		aws.Setenv(t)
		clients := map[string]*airflow.Client{"MWAA": newClient(t, aws.URL, login.MWAA{Environment: logintest.Environment, Region: logintest.Region})}
		if server.Major == 3 {
			method := login.Keycloak{ClientID: secret.Plain(logintest.ClientID), ClientSecret: secret.New(logintest.ClientSecret)}
			clients["Keycloak"] = newClient(t, logintest.StartKeycloak(t, server).URL, method)
		}
		for name, client := range clients {
			actual, err := client.GetAccount(t.Context())
			assertWriteSucceeds(t, client)
			if events := server.Events(); err != nil || actual != events[len(events)-1].Owner {
				t.Errorf("%s: account = %q (error %v), expected %q", name, actual, err, events[len(events)-1].Owner)
			}
		}
	})
}

func TestTokenFileIsRereadAfterRejection(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		path := createTempFile(t, "\uFEFF"+server.IssueToken("damper")+"\r\n")
		client := newClient(t, server.URL, login.TokenFile(path))
		assertWriteSucceeds(t, client)
		server.ExpireTokens()
		writeFile(t, path, server.IssueToken("damper"))
		assertWriteSucceeds(t, client)
		server.ExpireTokens()
		assertWriteFails(t, client, "the token in "+path+" is wrong or has expired")
	})
}

func TestTokenFileIsRereadWhileOldTokenIsValid(t *testing.T) {
	server := airflowtest.New(t, 3)
	path := createTempFile(t, server.IssueToken("damper"))
	client := newClient(t, server.URL, login.TokenFile(path))
	assertWriteSucceeds(t, client)
	writeFile(t, path, server.IssueToken("op"))
	for deadline := time.Now().Add(time.Minute); server.Events()[len(server.Events())-1].Owner != "op"; time.Sleep(50 * time.Millisecond) {
		assertWriteSucceeds(t, client)
		if time.Now().After(deadline) {
			t.Fatal("the client did not use the new token within 1m")
		}
	}
}

func TestInvalidTokenFilesAreRejected(t *testing.T) {
	server := airflowtest.New(t, 3)
	for path, expectedError := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):                      "absent",
		createTempFile(t, "\n"):                                   "the file is empty",
		createTempFile(t, logintest.SecretCanary+"\nsecond line"): "only the token",
		createTempFile(t, "Bearer "+logintest.SecretCanary):       "only the token",
		createTempFile(t, logintest.SecretCanary+"\x00"):          "only the token",
	} {
		assertWriteFails(t, newClient(t, server.URL, login.TokenFile(path)), expectedError)
	}
}
