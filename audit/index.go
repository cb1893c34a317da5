package audit

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
)

// A compressed file ends in an index, in a frame that zstd skips:
//
//	magic, size, version, first line \n last line \n, Bloom filter, size
//
// It is made from the lines alone, so verify makes it again and compares. A
// file with none, or with one of another version, is read through.
const (
	indexMagic   = 0x184D2A57
	indexVersion = 1
	largestIndex = 16 << 20

	bitsPerTerm = 16
	probes      = 6
)

type index struct {
	first, last []byte // empty if too long
	filter      []byte
	frame       []byte
}

// index returns nil where the file has none.
func (p *part) index() *index {
	const header, footer = 9, 4
	if !p.packed || p.size < header+footer {
		return nil
	}
	end := p.read(p.size-footer, footer)
	if len(end) < footer {
		return nil
	}
	size := int64(binary.LittleEndian.Uint32(end)) + 8
	if size < header+footer || size > min(p.size, largestIndex) {
		return nil
	}
	x := &index{frame: p.read(p.size-size, size)}
	if int64(len(x.frame)) < size || binary.LittleEndian.Uint32(x.frame) != indexMagic || x.frame[header-1] != indexVersion {
		return nil
	}
	x.first, x.filter, _ = bytes.Cut(x.frame[header:size-footer], []byte{'\n'})
	if x.last, x.filter, _ = bytes.Cut(x.filter, []byte{'\n'}); len(x.filter) == 0 {
		return nil
	}
	return x
}

func (x *index) mayHave(t term) bool {
	for i := range probes {
		if bit := t.bit(i, x.filter); x.filter[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// term is the FNV-1a hash of a field and a value that a record has.
type term uint64

// The fields.
const (
	eventTerm term = 0xcbf29ce484222325 + iota<<32
	decisionTerm
	ruleTerm
	pidTerm
	pathTerm // a path, and each directory above it
	nameTerm // each name in a path
	hostTerm // each way to write a peer, and "" for any
	refusedTerm
	damageTerm
)

func (t term) of(value string) term {
	for i := range len(value) {
		t = (t ^ term(value[i])) * 0x100000001b3
	}
	return t
}

func (t term) bit(probe int, filter []byte) uint64 {
	mixed := (uint64(t) ^ uint64(t)>>29) * 0x9e3779b97f4a7c15
	return (mixed>>32 + uint64(probe)*(mixed&0xffffffff|1)) % (8 * uint64(len(filter)))
}

// indexer makes the index of the lines that it is given.
type indexer struct {
	first, last []byte
	lines       int
	terms       map[term]struct{}
	recent      [256]term // most terms are those of the lines just before
	line        diskLine
}

func newIndexer() *indexer { return &indexer{terms: map[term]struct{}{}} }

func (x *indexer) add(line []byte) {
	if x.last = x.last[:0]; len(line) < edgeSize {
		x.last = append(x.last, line...)
	}
	if x.lines++; x.lines == 1 {
		x.first = bytes.Clone(x.last)
	}
	d := &x.line
	if d.decode(line) != nil {
		x.put(damageTerm)
		return
	}
	x.put(eventTerm.of(string(d.Event)))
	x.put(decisionTerm.of(string(d.Decision)))
	x.put(ruleTerm.of(d.Rule))
	x.put(pidTerm.of(strconv.Itoa(d.PID)))
	x.putPath(d.Path)
	x.putPath(d.Target)
	x.putPath(d.Exe)
	if d.Decision != Allow && new(d.record()).Refused() {
		x.put(refusedTerm)
	}
	if d.Host != "" || d.Address != "" {
		byName, byAddress := d.record(), Record{Address: d.Address, Port: d.Port}
		for _, peer := range []string{"", d.Host, d.Address, byName.Endpoint(), byAddress.Endpoint()} {
			x.put(hostTerm.of(strings.ToLower(peer)))
		}
	}
}

func (x *indexer) putPath(path string) {
	if path == "" {
		return
	}
	t := pathTerm
	for name := range strings.SplitSeq(path, "/") {
		t = t.of(name)
		x.put(t)
		x.put(nameTerm.of(name))
		t = t.of("/")
	}
}

func (x *indexer) put(t term) {
	if slot := &x.recent[uint8(t)]; *slot != t && !x.overflows() {
		*slot, x.terms[t] = t, struct{}{}
	}
}

// overflows bounds the memory that a file of countless different paths takes.
func (x *indexer) overflows() bool { return len(x.terms) >= 1<<20 }

func (x *indexer) frame() []byte {
	filter := []byte{0xff} // it may have anything
	if !x.overflows() {
		filter = make([]byte, 8+len(x.terms)*bitsPerTerm/8)
		for t := range x.terms {
			for i := range probes {
				bit := t.bit(i, filter)
				filter[bit/8] |= 1 << (bit % 8)
			}
		}
	}
	body := bytes.Join([][]byte{x.first, x.last, filter}, []byte{'\n'})
	size := uint32(1 + len(body) + 4)
	frame := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, indexMagic), size)
	return binary.LittleEndian.AppendUint32(append(append(frame, indexVersion), body...), size)
}
