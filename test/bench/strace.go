package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/gate"
	"guard/test/harness"
)

// straced is the yardstick: strace, stopping at the calls that guard gates.
const straced harness.Mode = "strace"

// strace cannot choose calls by their arguments. So as not to flatter guard, it
// is spared those that guard stops only now and then, such as ioctl.
func strace(argv []string) []string {
	var calls []string
	for _, rule := range gate.Rules(gate.TrapReads) {
		if rule.Errno == 0 && (rule.When == nil || rule.Nr == unix.SYS_OPENAT) {
			calls = append(calls, "?"+strconv.Itoa(rule.Nr)) // an older strace may not know it
		}
	}
	return slices.Concat([]string{"/usr/bin/strace", "-f", "--seccomp-bpf", "-e", "trace=" + strings.Join(calls, ","), "-o", os.DevNull}, argv)
}
