package desired

// TLS holds the PEM files for a server that uses a private CA or requires a client certificate.
type TLS struct {
	// CAFile is the path of the trusted CA certificates.
	CAFile Path `yaml:"ca_file"`
	// CertFile is the path of damper's client certificate.
	CertFile Path `yaml:"cert_file"`
	// KeyFile is the path of the client certificate's private key.
	KeyFile Path `yaml:"key_file"`
}
