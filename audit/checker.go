package audit

import (
	"bytes"
	"fmt"
)

// Problem is the first place where a log is not what was sealed.
type Problem struct {
	File string
	Line int // 0 where it is the whole file
	What string
}

func (p *Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.What
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.What)
}

// checkpoint is a line that has a signature.
type checkpoint struct {
	chain
	file string
	line int
}

// checker follows a chain. One good signature vouches for all before it, so it
// checks few of them until something is wrong.
type checker struct {
	key     PublicKey
	purpose purpose

	chain
	proven  checkpoint   // the last that is known to be good
	pending []checkpoint // those since
}

func (c *checker) check(file string, number int, line []byte) *Problem {
	body, hash, sig := splitSeal(line)
	next := c.chain
	next.take(body)
	var text [hashSize]byte
	base64Text.Encode(text[:], next.hash[:])
	whole := sig != nil || next.seq == 1 && c.purpose == forSession
	if !bytes.HasPrefix(text[:], hash) || hash == nil || whole != (len(hash) == hashSize) {
		return &Problem{file, number, diagnose(line, next.seq)}
	}
	if c.chain = next; sig == nil {
		return nil
	}
	c.sig = string(sig)
	if c.pending = append(c.pending, checkpoint{c.chain, file, number}); len(c.pending) < 256 {
		return nil
	}
	return c.first(nil)
}

// diagnose says what became of the record that belongs where line is.
func diagnose(line []byte, want uint64) string {
	_, hash, _ := splitSeal(line)
	switch _, seq := splitSeq(line); {
	case hash == nil || seq == 0:
		return "this line has no seal: it was inserted, or its seal was removed"
	case seq > want:
		return fmt.Sprintf("record %d stands where %d belongs: records were removed or reordered", seq, want)
	case seq < want:
		return fmt.Sprintf("record %d stands where %d belongs: it was inserted or moved", seq, want)
	}
	return "this record was edited or inserted"
}

// first checks the signatures so far. It returns the first bad one, or else later.
func (c *checker) first(later *Problem) *Problem {
	pending := c.pending
	c.pending = c.pending[:0]
	good := func(p checkpoint) bool { return c.key.signed(c.purpose, p.hash[:], p.sig) }
	if n := len(pending); n > 0 && good(pending[n-1]) {
		c.proven = pending[n-1]
		return later
	}
	for _, p := range pending {
		if !good(p) {
			// The hashes were made to fit, so only the write can be named.
			problem := &Problem{p.file, 1, fmt.Sprintf("the signature on line %d is wrong: a record from here to there was forged", p.line)}
			if c.proven.file == p.file {
				problem.Line = c.proven.line + 1
			}
			return problem
		}
		c.proven = p
	}
	return later
}

// counted returns "line was" or "3 lines were".
func counted(n uint64, noun string) string {
	if n == 1 {
		return noun + " was"
	}
	return fmt.Sprintf("%d %ss were", n, noun)
}
