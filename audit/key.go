package audit

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	keyFile       = "keys/log.key"
	privatePrefix = "guard-log-key-1:"
	publicPrefix  = "ed25519:"
)

// PublicKey verifies the logs of one state directory. It is written as
// "ed25519:" and 43 characters.
type PublicKey string

// ParsePublicKey reads a key as a user gives it.
func ParsePublicKey(text string) (PublicKey, error) {
	key := PublicKey(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")))
	if key.raw() == nil {
		return "", errors.New("not a public key; guard verify --print-key prints one, on the machine that wrote the log")
	}
	return key, nil
}

// OwnKey returns the public key of a state directory. The error is
// fs.ErrNotExist where nothing was ever sealed.
func OwnKey(stateDir string) (PublicKey, error) {
	key, err := readKey(stateDir)
	return key.public(), err
}

func (k PublicKey) raw() ed25519.PublicKey {
	return decodeKey(string(k), publicPrefix, ed25519.PublicKeySize)
}

func decodeKey(text, prefix string, size int) []byte {
	text, ok := strings.CutPrefix(text, prefix)
	if raw, err := base64Text.DecodeString(text); ok && err == nil && len(raw) == size {
		return raw
	}
	return nil
}

func (k PublicKey) signed(p purpose, message []byte, sig string) bool {
	raw, err := base64Text.Strict().DecodeString(sig)
	key := k.raw()
	return err == nil && key != nil && ed25519.Verify(key, append([]byte(p), message...), raw)
}

// signingKey seals a log. Where sealing is off, it is nil.
type signingKey struct{ key ed25519.PrivateKey }

func (k *signingKey) public() PublicKey {
	if k == nil {
		return ""
	}
	return PublicKey(publicPrefix + base64Text.EncodeToString(k.key[ed25519.SeedSize:]))
}

func (k *signingKey) sign(p purpose, message []byte) string {
	return base64Text.EncodeToString(ed25519.Sign(k.key, append([]byte(p), message...)))
}

// mac vouches for what only holders of the key need to check.
func (k *signingKey) mac(message []byte) string {
	var secret []byte
	if k != nil {
		secret = k.key
	}
	h := hmac.New(sha256.New, secret)
	h.Write(message)
	return base64Text.EncodeToString(h.Sum(nil))
}

var warming sync.Once

// WarmUp builds, in the background, the table that a process's first signature
// would wait for. Opening a log does so too; a short command gains by calling it sooner.
func WarmUp() {
	warming.Do(func() { go ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) })
}

func readKey(stateDir string) (*signingKey, error) {
	path := filepath.Join(stateDir, keyFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	raw := decodeKey(strings.TrimSpace(string(text)), privatePrefix, ed25519.PrivateKeySize)
	if raw == nil {
		return nil, fmt.Errorf("%s is not a key that this guard reads: restore it, upgrade guard, or remove it to get a new one", path)
	}
	return &signingKey{raw}, nil
}

// loadKey reads the key or makes it. The ledger is made first, so that a key
// with no ledger shows that the ledger was removed.
func loadKey(stateDir string) (*signingKey, error) {
	key, err := readKey(stateDir)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	ledger, err := openLocked(filepath.Join(stateDir, logDir, ledgerFile), lockPatience)
	if err != nil {
		return nil, err
	}
	defer ledger.release()
	if key, err = readKey(stateDir); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key = &signingKey{}
	if _, key.key, err = ed25519.GenerateKey(nil); err != nil {
		return nil, err
	}
	if sizeOf(ledger.File) <= headSize {
		if err := appendLedger(ledger.File, key, tip{size: headSize}, nil); err != nil {
			return nil, err
		}
	}
	path := filepath.Join(stateDir, keyFile)
	if err := makeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return key, replaceFile(path, func(f *os.File) error {
		_, err := fmt.Fprintln(f, privatePrefix+base64Text.EncodeToString(key.key))
		_ = f.Sync() // a disk that cannot sync stops a session at its first refusal, not here
		return err
	})
}
