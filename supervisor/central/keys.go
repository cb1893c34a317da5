package central

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Keys are those whose signature is believed.
type Keys []ed25519.PublicKey

// UnmarshalYAML implements yaml.Unmarshaler. A single key stands for a list of one.
func (k *Keys) UnmarshalYAML(n *yaml.Node) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	for _, item := range items {
		der, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(item.Value))
		if block, _ := pem.Decode([]byte(item.Value)); block != nil {
			der = block.Bytes
		}
		parsed, _ := x509.ParsePKIXPublicKey(der)
		key, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return fmt.Errorf("line %d: this is not an Ed25519 public key; give the line that `guard policy keygen` printed", item.Line)
		}
		*k = append(*k, key)
	}
	return nil
}

// PublicKey returns a key's public half as the settings take it.
func PublicKey(key ed25519.PrivateKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key.Public()) // it knows the type
	return base64.StdEncoding.EncodeToString(der)
}

// CreateKey makes a key in a new file, in the form that OpenSSL writes.
func CreateKey(path string) (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("create the key: %w", err)
	}
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return key, nil
}

// ReadKey reads a private key, from a pipe too.
func ReadKey(path string) (ed25519.PrivateKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the key: %w", err)
	}
	if block, _ := pem.Decode([]byte(strings.TrimPrefix(string(data), "\uFEFF"))); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not an unencrypted Ed25519 private key in PEM form; make one with `guard policy keygen`", path)
}
