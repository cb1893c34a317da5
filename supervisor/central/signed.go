// Package central signs a fleet's policy, and keeps a host's copy of it up to
// date. It may import policy, audit and wire.
package central

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"guard/policy"
)

// A signed policy is the policy under two comments, so it is still a policy file:
//
//	# guard signed policy, format 1, signature BASE64
//	# serial 1798890000
//
// The signature covers the first line up to itself, and all after that line.
const (
	magic      = "# guard signed policy, format "
	opening    = magic + "1, signature "
	serialMark = "# serial "
)

// Signed is a policy whose signature is good.
type Signed struct {
	*policy.File
	Serial uint64
}

// Sign returns a policy as it is served. One that is signed already is signed afresh.
func Sign(name string, text []byte, serial uint64, key ed25519.PrivateKey) ([]byte, error) {
	if _, err := policy.Parse(name, text); err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if old, err := unwrap(text); err == nil {
		text = old.text
	}
	// An empty file is a valid policy, and would lift the whole fleet's ceiling.
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%s is empty; for a policy with no rules, write `rules: []`", name)
	}
	body := fmt.Appendf(nil, "%s%d\n%s", serialMark, serial, text)
	signature := ed25519.Sign(key, append([]byte(opening), body...))
	signed := fmt.Appendf(nil, "%s%s\n%s", opening, base64.StdEncoding.EncodeToString(signature), body)
	_, err := policy.Parse(name, signed)
	return signed, err
}

// An envelope is a signed file taken apart, and not yet believed.
type envelope struct {
	signature, body, text []byte
	serial                uint64
}

var errAltered = errors.New("its signature fits none of public_keys: it was altered, if only in its line ends, or signed with another key")

func unwrap(data []byte) (e envelope, err error) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	signature, known := strings.CutPrefix(string(first), opening)
	switch {
	case !bytes.HasPrefix(first, []byte(magic)):
		return e, errors.New("it is not signed; serve the file that `guard policy sign` writes")
	case !known:
		return e, errors.New("it is in a newer format; upgrade guard")
	}
	second, text, _ := bytes.Cut(body, []byte("\n"))
	e = envelope{body: body, text: text}
	// The decoder skips a carriage return, and one policy must have one spelling.
	e.signature, _ = base64.StdEncoding.DecodeString(signature)
	e.serial, err = strconv.ParseUint(strings.TrimPrefix(string(second), serialMark), 10, 64)
	if err != nil || base64.StdEncoding.EncodeToString(e.signature) != signature {
		return envelope{}, errAltered
	}
	return e, nil
}

// Serial returns the serial that a file claims, or 0.
func Serial(data []byte) uint64 {
	e, _ := unwrap(data)
	return e.serial
}

// verify returns the serial of a file that one of the keys has signed.
func (k Keys) verify(data []byte) (uint64, error) {
	e, err := unwrap(data)
	if err != nil {
		return 0, err
	}
	message := append([]byte(opening), e.body...)
	if !slices.ContainsFunc(k, func(key ed25519.PublicKey) bool { return ed25519.Verify(key, message, e.signature) }) {
		return 0, errAltered
	}
	return e.serial, nil
}

// Open checks a file's signature, and only then parses it.
func (k Keys) Open(name string, data []byte) (*Signed, error) {
	serial, err := k.verify(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	file, err := policy.Parse(name, data)
	if err != nil {
		return nil, err
	}
	return &Signed{file, serial}, nil
}
