package supervisor

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckYama says what to change if Yama would keep guard from tracing its own
// children. The kernel's refusal is a bare EPERM.
func CheckYama() error {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // a kernel may have no Yama
	switch strings.TrimSpace(string(scope)) {
	case "2":
		if !mayTraceAll() {
			return errors.New("kernel.yama.ptrace_scope is 2, so only root may trace a program, which guard must; " +
				"have an admin run `sysctl kernel.yama.ptrace_scope=1` and set the same in /etc/sysctl.d")
		}
	case "3":
		return errors.New("kernel.yama.ptrace_scope is 3, so nobody may trace a program, which guard must; " +
			"have an admin set it to 1 in /etc/sysctl.d and reboot, since 3 cannot be lowered")
	}
	return nil
}

func mayTraceAll() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_PTRACE) != 0
}
