package service

import (
	"fmt"
	"os"

	"github.com/google/uuid"
	"github.com/prometheus/procfs"
)

// ParentSession returns a session id that all children of this process's parent
// share, and no later process with its pid.
func ParentSession() string {
	var stat procfs.ProcStat
	if parent, err := procfs.NewProc(os.Getppid()); err == nil {
		stat, _ = parent.Stat()
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return uuid.NewSHA1(uuid.NameSpaceOID, fmt.Append(boot, namespace, os.Getuid(), os.Getppid(), stat.Starttime)).String()
}
