package blockhost

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// LoadTLS reads PEM files for [WithTLS]. With no caFile the system's authorities are
// trusted. certFile and keyFile are for mutual TLS, and may both be empty.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{}
	if caFile != "" {
		pem, err := readPEM(caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("blockhost: %s holds no certificate in PEM format", caFile)
		}
	}
	if (certFile == "") != (keyFile == "") {
		return nil, errors.New("blockhost: mutual TLS needs both a certificate and its key")
	}
	if certFile != "" {
		cert, certErr := readPEM(certFile)
		key, keyErr := readPEM(keyFile)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("blockhost: load %s and %s: %w", certFile, keyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM drops the byte order mark that some editors write, which would hide the first line.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("blockhost: %w", err)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}
