package gate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guard/supervisor/program"
	"guard/supervisor/raw"
)

// vectors reads the arguments and environment of an exec, a page at a time.
type vectors struct {
	tid   int
	size  int
	start [cachedPages]uint64 // of the page in each slot, plus one
	pages [cachedPages][pageSize]byte
}

const cachedPages = 8

var spareVectors = sync.Pool{New: func() any { return new(vectors) }}

func newVectors(tid int) *vectors {
	v := spareVectors.Get().(*vectors)
	v.tid, v.size, v.start = tid, 0, [cachedPages]uint64{}
	return v
}

func (v *vectors) close() { spareVectors.Put(v) }

// given reads the two vectors that a caller passes to execve.
func (v *vectors) given(exec *program.Exec, argv, env uint64) (err error) {
	if exec.Argv, err = v.strings(argv); err == nil {
		exec.Env, err = v.strings(env)
	}
	if len(exec.Argv) == 0 {
		exec.Argv = []string{""} // as the kernel does
	}
	return err
}

// loaded reads the two vectors from a new program's stack, as the program will.
// /proc/PID/cmdline would not do: a thread that moves a NUL while the kernel
// copies makes it show other arguments than the program gets.
func (v *vectors) loaded(exec *program.Exec, stack uint64) error {
	count, err := v.word(stack)
	if err != nil {
		return err
	}
	return v.given(exec, stack+8, stack+8*(count+2))
}

func (v *vectors) word(address uint64) (uint64, error) {
	slot, err := v.from(address)
	if err == nil && len(slot) < 8 {
		slot = make([]byte, 8)
		err = read(v.tid, address, slot)
	}
	if err != nil {
		return 0, err
	}
	return binary.NativeEndian.Uint64(slot), nil
}

// maxVectors is the most that the kernel takes, whatever the stack's limit.
const maxVectors = 6 << 20

// from returns the memory from address to the end of its page.
func (v *vectors) from(address uint64) ([]byte, error) {
	start, slot := address&^(pageSize-1), address/pageSize%cachedPages
	if v.start[slot] != start+1 {
		v.start[slot] = 0
		if err := read(v.tid, start, v.pages[slot][:]); err != nil {
			return nil, err
		}
		v.start[slot] = start + 1
	}
	return v.pages[slot][address-start:], nil
}

func (v *vectors) strings(address uint64) (list []string, err error) {
	for ; address != 0; address += 8 {
		pointer, err := v.word(address)
		if err != nil || pointer == 0 {
			return list, err
		}
		text, err := v.text(pointer)
		if err != nil {
			return nil, err
		}
		list = append(list, text)
	}
	return list, nil
}

func (v *vectors) text(address uint64) (string, error) {
	var start []byte
	for {
		page, err := v.from(address + uint64(len(start)))
		if err != nil {
			return "", err
		}
		part, _, ended := bytes.Cut(page, []byte{0})
		if v.size += len(part) + 1; v.size > maxVectors {
			return "", unix.E2BIG
		}
		if ended {
			return string(start) + string(part), nil
		}
		start = append(start, part...)
	}
}

func (v *vectors) write(address uint64, data []byte) error {
	n, err := raw.Segment(address, uint64(len(data))).Write(v.tid, data)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

// replace writes other vectors beneath those on a new program's stack, and returns
// the stack pointer that leads to them. The kernel maps 128 KiB there. The old
// ones stay whole, and are what /proc shows.
func (v *vectors) replace(stack uint64, was, now *program.Exec) (uint64, error) {
	var auxiliary []uint64
	for at := stack + 8*uint64(len(was.Argv)+len(was.Env)+3); len(auxiliary) == 0 || auxiliary[len(auxiliary)-2] != 0; at += 16 {
		kind, err := v.word(at)
		value, again := v.word(at + 8)
		if err = errors.Join(err, again); err != nil {
			return 0, err
		}
		auxiliary = append(auxiliary, kind, value)
	}
	texts := strings.Join(slices.Concat(now.Argv, now.Env), "\x00") + "\x00"
	text := stack - uint64(len(texts))
	words := []uint64{uint64(len(now.Argv))}
	for _, list := range [][]string{now.Argv, now.Env} {
		for _, entry := range list {
			words, text = append(words, text), text+uint64(len(entry)+1)
		}
		words = append(words, 0)
	}
	table, _ := binary.Append(nil, binary.NativeEndian, append(words, auxiliary...))
	moved := (stack - uint64(len(texts)+len(table))) &^ 15
	return moved, errors.Join(v.write(stack-uint64(len(texts)), []byte(texts)), v.write(moved, table))
}
