package secret

import (
	"bytes"
	"encoding/asn1"
	"slices"
)

// isBinaryKey reports whether a file is a private key without armour.
func isBinaryKey(data []byte) bool { return isDERKey(data) || isOpenPGPKey(data) }

// passwordCiphers begin the identifiers of PKCS #5 and PKCS #12 encryption.
var passwordCiphers = [][]byte{[]byte("\x2a\x86\x48\x86\xf7\x0d\x01\x05"), []byte("\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x01")}

// isDERKey knows PKCS #1, #8 and #12 and SEC 1. These begin with a version or a cipher,
// where a certificate, a request or a public key begins with a sequence or a large number.
func isDERKey(data []byte) bool {
	var whole, first, cipher asn1.RawValue
	if len(data) < 32 || data[0] != 0x20|asn1.TagSequence {
		return false
	}
	if rest, err := asn1.Unmarshal(data, &whole); err != nil || len(bytes.TrimSpace(rest)) > 0 {
		return false
	}
	if rest, err := asn1.Unmarshal(whole.Bytes, &first); err != nil || len(rest) == 0 {
		return false
	}
	if first.FullBytes[0] == asn1.TagInteger {
		return len(first.Bytes) == 1 && first.Bytes[0] <= 3
	}
	_, err := asn1.Unmarshal(first.Bytes, &cipher)
	return err == nil && cipher.Tag == asn1.TagOID &&
		slices.ContainsFunc(passwordCiphers, func(prefix []byte) bool { return bytes.HasPrefix(cipher.Bytes, prefix) })
}

// isOpenPGPKey looks for the packet of a secret key: a tag, a length, a version, a time and an algorithm.
func isOpenPGPKey(data []byte) bool {
	if len(data) < 32 {
		return false
	}
	var header int
	switch tag, length := data[0], data[1]; {
	case tag == 0x94, tag == 0xc5 && length < 192:
		header = 2
	case tag == 0x95, tag == 0xc5 && length < 224:
		header = 3
	case tag == 0x96:
		header = 5
	case tag == 0xc5 && length == 255:
		header = 6
	default:
		return false
	}
	version, algorithm := data[header], data[header+5]
	return version >= 4 && version <= 6 && (algorithm >= 1 && algorithm <= 3 || algorithm >= 16 && algorithm <= 36)
}
