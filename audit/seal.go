package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
)

// A sealed line ends in one of these. docs/verify.md says what they cover.
//
//	,"seq":7,"hash":"<8 characters>"}                  within a write
//	,"seq":1,"hash":"<43 characters>"}                 the first line
//	,"seq":9,"hash":"<43 characters>","sig":"<86>"}    the last line of a write
//
// The short hash only finds the line that is wrong. The proof is the whole
// hash, which every line goes into, and its signature.
const (
	seqField  = `,"seq":`
	hashField = `,"hash":"`
	sigField  = `","sig":"`
	sealEnd   = `"}`

	shortHashSize = 8
	hashSize      = 43
	sigSize       = 86
)

// purpose begins what is signed, so that no signature can stand for another kind.
type purpose string

const (
	forSession purpose = "guard log 1\n"
	forLedger  purpose = "guard ledger 1\n"
	forHead    purpose = "guard head 1\n"
)

var base64Text = base64.RawStdEncoding

type digest [sha256.Size]byte

func (d digest) String() string { return base64Text.EncodeToString(d[:]) }

// parseDigest takes text that a proof covers, and so is well formed.
func parseDigest(text string) (d digest) {
	raw, _ := base64Text.DecodeString(text)
	copy(d[:], raw)
	return d
}

// chain is what the lines so far hand on to the next.
type chain struct {
	seq  uint64
	hash digest
	sig  string // of the last line, if it has one
}

// take adds a line, up to its hash field. The last signature goes in too, so
// that one good signature vouches for all those before it.
func (c *chain) take(body []byte) {
	h := sha256.New()
	h.Write(c.hash[:])
	if c.sig != "" {
		h.Write([]byte(c.sig))
	}
	h.Write(body)
	h.Sum(c.hash[:0])
	c.seq, c.sig = c.seq+1, ""
}

// seal appends lines to out, each with its number and, given a key, its hash.
// It signs the last, unless that is the first of a session: the first
// signature of a process is slow, and a launch should not wait for it.
func (c *chain) seal(out, lines []byte, key *signingKey, p purpose) []byte {
	for len(lines) > 0 {
		var line []byte
		line, lines, _ = bytes.Cut(lines, []byte{'\n'})
		start := len(out)
		out = append(append(out, line[:len(line)-1]...), seqField...)
		out = strconv.AppendUint(out, c.seq+1, 10)
		if key == nil {
			c.seq++
			out = append(out, "}\n"...)
			continue
		}
		c.take(out[start:])
		out = base64Text.AppendEncode(append(out, hashField...), c.hash[:])
		switch {
		case c.seq == 1 && p == forSession:
		case len(lines) > 0:
			out = out[:len(out)-hashSize+shortHashSize]
		default:
			c.sig = key.sign(p, c.hash[:])
			out = append(append(out, sigField...), c.sig...)
		}
		out = append(out, sealEnd+"\n"...)
	}
	return out
}

// splitSeal cuts a line before its hash field. A line without one has no hash.
func splitSeal(line []byte) (body, hash, sig []byte) {
	rest, ok := bytes.CutSuffix(line, []byte(sealEnd))
	if !ok {
		return line, nil, nil
	}
	if body, hash, ok = cutField(rest, hashField, shortHashSize); ok {
		return body, hash, nil
	}
	rest, sig, _ = cutField(rest, sigField, sigSize)
	if body, hash, ok = cutField(rest, hashField, hashSize); ok {
		return body, hash, sig
	}
	return line, nil, nil
}

// cutField takes a field with a value of a known size off the end of text.
func cutField(text []byte, field string, size int) (before, value []byte, ok bool) {
	at := len(text) - size - len(field)
	if at < 0 || string(text[at:at+len(field)]) != field {
		return text, nil, false
	}
	return text[:at], text[at+len(field):], true
}

// splitSeq returns a line up to its number, and that number, or else 0.
func splitSeq(line []byte) (record []byte, seq uint64) {
	body, hash, _ := splitSeal(line)
	if hash == nil {
		body = bytes.TrimSuffix(body, []byte("}"))
	}
	digits := len(body) - len(bytes.TrimRight(body, "0123456789"))
	record, number, _ := cutField(body, seqField, digits)
	seq, _ = strconv.ParseUint(string(number), 10, 64)
	return record, seq
}

// endsWrite reports whether a line can be the last of a write. Lines after the
// last such line may yet be taken back.
func endsWrite(line []byte) bool {
	_, hash, _ := splitSeal(line)
	return len(hash) != shortHashSize
}
