// Package login implements the Airflow authentication methods other than a password or a static token. Each is an
// [airflow.Login], and performs no I/O until the client requests a credential.
package login

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const tokenFileTTL = time.Second

// TokenFile is the path of a file that contains a bearer token. Another process may replace the file at any time.
type TokenFile string

// Credential reads the file. The credential expires after tokenFileTTL, so that a new token is used before the old
// one becomes invalid.
func (f TokenFile) Credential(context.Context, airflow.Endpoint) (airflow.Credential, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return airflow.Credential{}, fmt.Errorf("read the token file: %w", err)
	}
	token := strings.TrimSpace(textutil.DecodeBOM(data))
	switch {
	case token == "":
		return airflow.Credential{}, fmt.Errorf("read the token file %s: the file is empty", f)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return airflow.Credential{}, fmt.Errorf("read the token file %s: the file must contain only the token, without spaces, line breaks or non-ASCII characters", f)
	}
	credential := airflow.NewBearerCredential(secret.New(token))
	credential.ExpiresAt = time.Now().Add(tokenFileTTL)
	return credential, nil
}

// AuthErrorHint returns troubleshooting advice for a token that Airflow rejects.
func (f TokenFile) AuthErrorHint() string {
	return fmt.Sprintf("the token in %s is wrong or has expired", f)
}
