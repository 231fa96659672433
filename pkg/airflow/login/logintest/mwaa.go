package logintest

import (
	"crypto/rand"
	"net/http"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// The name and region of the only environment in the MWAA mock.
const (
	Environment = "production"
	Region      = "eu-west-1"
)

var signaturePattern = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDMOCK/\d{8}/` + Region + `/airflow/aws4_request, `)

// StartMWAA starts a mock of AWS's API for web login tokens, and a web server that accepts each token once.
func StartMWAA(t testing.TB, airflow *airflowtest.Server) *Service {
	s := &Service{}
	var webTokens sync.Map

	path, cookieName := "/pluginsv2/aws_mwaa/login", "_token"
	if airflow.Major == 2 {
		path, cookieName = "/aws_mwaa/login", "session"
	}
	web := http.NewServeMux()
	web.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		if _, isValidToken := webTokens.LoadAndDelete(r.PostFormValue("token")); !isValidToken {
			http.Error(w, "Refused "+r.PostFormValue("token"), http.StatusForbidden)
			return
		}
		http.SetCookie(w, &http.Cookie{Name: "AWSALB", Value: "sticky"})
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: s.issueToken(airflow), Path: "/", Secure: true, HttpOnly: true})
		http.Redirect(w, r, "/home", http.StatusFound)
	})
	web.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if airflow.Major == 2 { // Airflow 2 on MWAA accepts only the cookie
			r.Header.Del("Authorization")
			if session, err := r.Cookie(cookieName); err == nil {
				r.Header.Set("Authorization", "Bearer "+session.Value)
			}
		}
		requireBearerToken(airflow)(w, r)
	})
	s.URL = startServer(t, web)

	api := http.NewServeMux()
	api.HandleFunc("POST /webtoken/{name}", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !signaturePattern.MatchString(r.Header.Get("Authorization")):
			w.Header().Set("X-Amzn-Errortype", "InvalidSignatureException")
			writeJSON(w, http.StatusForbidden, map[string]string{"message": "The canonical string has " + r.Header.Get("X-Amz-Security-Token")})
		case r.PathValue("name") != Environment:
			w.Header().Set("X-Amzn-Errortype", "ResourceNotFoundException")
			writeJSON(w, http.StatusNotFound, map[string]string{"message": "Environment not found"})
		default:
			token := SecretCanary + "+/=" + rand.Text()
			webTokens.Store(token, true)
			writeJSON(w, http.StatusOK, map[string]string{"WebToken": token, "WebServerHostname": "web.mwaa.example", "AirflowIdentity": Account})
		}
	})
	endpoint := startServer(t, api)
	s.env = []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_MWAA=" + endpoint, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=AKIDMOCK", "AWS_SECRET_ACCESS_KEY=" + SecretCanary + "-key", "AWS_SESSION_TOKEN=" + SecretCanary + "-session",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=",
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
	}
	return s
}
