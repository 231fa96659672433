package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/mwaa"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	awsTimeout     = time.Minute
	mwaaSessionTTL = 11 * time.Hour // MWAA expires a session after 12 hours
)

// MWAA logs in to Amazon's managed Airflow with the AWS SDK's default credentials.
type MWAA struct {
	Environment string
	Region      string // empty for the SDK's default
}

// Credential requests a web login token from AWS, and exchanges it for a session on the web server.
func (m MWAA) Credential(ctx context.Context, e airflow.Endpoint) (airflow.Credential, error) {
	token, err := m.createWebLoginToken(ctx)
	if err != nil {
		return airflow.Credential{}, fmt.Errorf("get a web login token for MWAA environment %q: %w", m.Environment, err)
	}
	path, cookieName := "/pluginsv2/aws_mwaa/login", "_token"
	if e.Major == 2 {
		path, cookieName = "/aws_mwaa/login", "session"
	}
	cookie, err := fetchSessionCookie(ctx, e.HTTP, e.URL+path, url.Values{"token": {aws.ToString(token.WebToken)}}, cookieName)
	if err != nil {
		return airflow.Credential{}, fmt.Errorf("open a session on MWAA environment %q, whose web server is %s: %w",
			m.Environment, aws.ToString(token.WebServerHostname), err)
	}
	credential := airflow.NewBearerCredential(cookie)
	if e.Major == 2 {
		credential = airflow.Credential{Header: "Cookie", Value: secret.Concat(secret.Plain(cookieName+"="), cookie)}
	}
	credential.Account = aws.ToString(token.AirflowIdentity)
	credential.ExpiresAt = time.Now().Add(mwaaSessionTTL)
	return credential, nil
}

// AuthErrorHint returns troubleshooting advice for a session that the web server rejects.
func (m MWAA) AuthErrorHint() string {
	return fmt.Sprintf("check that the URL is that of MWAA environment %q", m.Environment)
}

func (m MWAA) createWebLoginToken(ctx context.Context) (*mwaa.CreateWebLoginTokenOutput, error) {
	ctx, cancel := context.WithTimeout(ctx, awsTimeout)
	defer cancel()
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(m.Region), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS region is configured: set mwaa.region or AWS_REGION")
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("find AWS credentials: %w", redactAWSError(err, "check the profile or role"))
	}
	token, err := mwaa.NewFromConfig(cfg).CreateWebLoginToken(ctx, &mwaa.CreateWebLoginTokenInput{Name: &m.Environment}, allowIPEndpoint)
	if err != nil {
		return nil, redactAWSError(err, "check the name, the region "+cfg.Region+", and that the AWS identity may call airflow:CreateWebLoginToken")
	}
	return token, nil
}

// allowIPEndpoint lets AWS_ENDPOINT_URL_MWAA contain an IP address, such as a tunnel's. By default the SDK
// prefixes the host with "env.".
func allowIPEndpoint(options *mwaa.Options) {
	if endpoint, err := url.Parse(aws.ToString(options.BaseEndpoint)); err != nil || net.ParseIP(endpoint.Hostname()) == nil {
		return
	}
	noPrefix := middleware.InitializeMiddlewareFunc("NoHostPrefix", func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		return next.HandleInitialize(smithyhttp.DisableEndpointHostPrefix(ctx, true), in)
	})
	options.APIOptions = append(options.APIOptions, func(stack *middleware.Stack) error { return stack.Initialize.Add(noPrefix, middleware.Before) })
}

// redactAWSError replaces messages that can contain a secret: AWS includes the session token of a request with an
// invalid signature, and the SDK includes the output of a credential process.
func redactAWSError(err error, hint string) error {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("AWS returned %s: %s", apiErr.ErrorCode(), hint)
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed, or printed no credentials")
	}
	return err
}

// fetchSessionCookie posts form to address and returns the cookie cookieName. client must not follow redirects,
// because only the first response sets the cookie.
func fetchSessionCookie(ctx context.Context, client *http.Client, address string, form url.Values, cookieName string) (secret.Text, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		return secret.Text{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := client.Do(req)
	if err != nil {
		return secret.Text{}, err
	}
	defer resp.Body.Close()
	for _, cookie := range resp.Cookies() {
		if cookie.Name == cookieName && cookie.Value != "" && resp.StatusCode < http.StatusBadRequest {
			return secret.New(cookie.Value), nil
		}
	}
	return secret.Text{}, fmt.Errorf("%s set no %q cookie (HTTP %d): check the URL", req.URL.Host, cookieName, resp.StatusCode)
}
