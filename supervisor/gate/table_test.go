package gate

import (
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"guard/seccomp"
)

// TestFilterMatchesTable runs the compiled BPF against the plain rules.
func TestFilterMatchesTable(t *testing.T) {
	t.Run("reads trapped", func(t *testing.T) { testFilter(t, TrapReads) })
	t.Run("reads passed", func(t *testing.T) { testFilter(t, PassReads) })
}

func testFilter(t *testing.T, reads Reads) {
	rules := Rules(reads)
	program, err := seccomp.Compile(rules, seccomp.Notify)
	if err != nil {
		t.Fatal(err)
	}
	var code []bpf.Instruction
	for _, i := range program {
		code = append(code, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	machine, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	run := func(arch uint32, s *Syscall) uint32 {
		words := []uint32{uint32(s.Nr), arch, 0, 0}
		for _, arg := range s.Args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words) // this machine loads as for a packet
		action, err := machine.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(action)
	}
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

	for domain := range uint64(unix.AF_MAX) {
		for kind := uint64(1); kind < 16; kind++ {
			for _, protocol := range []uint64{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP, unix.IPPROTO_MPTCP} {
				plain := slices.Contains([]uint64{unix.AF_UNSPEC, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6}, domain) && kind <= unix.SOCK_DGRAM && protocol <= unix.IPPROTO_TCP
				s := Syscall{Nr: unix.SYS_SOCKET, Args: [6]uint64{domain, kind | unix.SOCK_CLOEXEC, protocol}}
				if passes := run(native, &s) == unix.SECCOMP_RET_ALLOW; passes != plain {
					t.Errorf("%+v passes: %v", s, passes)
				}
			}
		}
	}

	for mix := range 1 << 7 {
		var o opening
		for i, flag := range []int{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC, unix.O_PATH, unix.O_DIRECTORY, unix.O_APPEND} {
			o.flags |= flag * (mix >> i & 1)
		}
		s := Syscall{Nr: unix.SYS_OPENAT, Args: [6]uint64{2: uint64(o.flags)}}
		want := o.has(unix.O_PATH) || reads == PassReads && !o.writes() && !o.has(unix.O_CREAT)
		if passes := run(native, &s) == unix.SECCOMP_RET_ALLOW; passes != want {
			t.Errorf("an open with flags %#o passes: %v", o.flags, passes)
		}
	}

	_ = flag.Set("rapid.checks", "20000")
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.SampledFrom(rules).Draw(t, "rule")
		s := Syscall{Nr: rapid.OneOf(rapid.Just(near.Nr), rapid.IntRange(0, 600)).Draw(t, "nr"), Args: near.Example()}
		for i := range s.Args {
			s.Args[i] ^= rapid.SampledFrom([]uint64{0, 0, 0, 1, 8, 1 << 32, unix.O_PATH, unix.CLONE_UNTRACED}).Draw(t, "change")
		}
		want := uint32(unix.SECCOMP_RET_ALLOW)
		if i := slices.IndexFunc(rules, func(r seccomp.Rule) bool { return r.Nr == s.Nr && r.Matches(&s.Args) }); s.Nr > seccomp.Newest {
			want = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
		} else if i >= 0 && rules[i].Errno != 0 {
			want = unix.SECCOMP_RET_ERRNO | uint32(rules[i].Errno)
		} else if i >= 0 {
			want = unix.SECCOMP_RET_USER_NOTIF
		}
		if got := run(native, &s); got != want {
			t.Fatalf("%+v: the filter returns %#x, the rules %#x", s, got, want)
		}
		if got := run(unix.AUDIT_ARCH_I386, &s); got != unix.SECCOMP_RET_USER_NOTIF {
			t.Fatalf("%+v by a foreign entry: %#x", s, got)
		}
	})
}

var update = flag.Bool("update", false, "rewrite the table in docs/system-calls.md")

// TestDocsListTheTable covers the calls that both architectures have.
func TestDocsListTheTable(t *testing.T) {
	var kinds []string
	names := map[string][]string{}
	for _, e := range entries()[len(legacyEntries()):] {
		if names[e.kind] == nil {
			kinds = append(kinds, e.kind)
		}
		names[e.kind] = append(names[e.kind], "`"+e.name+"`")
	}
	const path, head = "../../docs/system-calls.md", "| Treated as | Calls |\n|---|---|\n"
	table := head
	for _, kind := range kinds {
		table += fmt.Sprintf("| %s | %s |\n", kind, strings.Join(slices.Compact(names[kind]), ", "))
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(page), head)
	_, after, _ := strings.Cut(rest, "\n\n")
	switch want := before + table + "\n" + after; {
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case want != string(page):
		t.Error("the page is out of date: run go test ./supervisor/gate -update")
	}
	for _, e := range legacyEntries() {
		if !strings.Contains(after, "`"+e.name+"`") {
			t.Errorf("the page does not mention %s", e.name)
		}
	}
}

// FuzzShebang checks what guard relies on: the words are the first line's, and
// no more than the kernel makes of it.
func FuzzShebang(f *testing.F) {
	for _, header := range []string{"#!/bin/sh\n", "#! /usr/bin/env  a b \t\nx", "#!\n", "\x7fELF", "#!a\x00b"} {
		f.Add([]byte(header))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		words := shebang(header)
		line, _, _ := strings.Cut(string(header), "\n")
		for i, word := range words {
			if i > 1 || word == "" || !strings.HasPrefix(line, "#!") || !strings.Contains(line, word) || i == 0 && strings.ContainsAny(word, " \t\x00") {
				t.Fatalf("%q gives %q", header, words)
			}
		}
	})
}
