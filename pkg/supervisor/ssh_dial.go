package supervisor

import (
	"context"

	"golang.org/x/crypto/ssh"
)

// Dial connects, verifies the host key and logs in. The caller closes the client.
func (s SSH) Dial(ctx context.Context) (*ssh.Client, error) {
	connection := sshConnection{config: s}
	return connection.ensureClient(ctx)
}
