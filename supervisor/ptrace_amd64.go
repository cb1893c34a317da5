package supervisor

import "golang.org/x/sys/unix"

var legacyDup = []int{unix.SYS_DUP2}
