package gate

import (
	"sync"

	"golang.org/x/sys/unix"

	"guard/seccomp"
)

// The kinds of row.
const (
	opExec    = "exec"
	opOpen    = "read, write"
	opWrite   = "write"
	opDelete  = "delete"
	opRename  = "read, delete, write"
	opSignal  = "signal"
	opDebug   = "debug"
	opConnect = "connect"
	opListen  = "listen"
	noted     = "noted"
)

// Requests that package unix lacks.
const (
	fioSetOwn      = 0x8901
	fsSetXattr     = 0x401c581f
	fsSetVersion   = 0x40087602
	ext4SetVersion = 0x40086604
	btrfsSetFlags  = 0x4008941a
	fatSetAttrs    = 0x40047211
	quotaOn        = 0x800002 << 8
)

const (
	mounts       = "a mount would give files new names behind the policy's back"
	kernel       = "it would put code or a file inside the kernel, past the gate"
	handles      = "it opens files without a path that could be judged"
	keys         = "the kernel's keyrings hold secrets that no path names"
	rings        = "io_uring makes file calls that no filter sees"
	typing       = "it would type into a terminal outside the tree"
	volumes      = "it copies or removes a whole subvolume without naming its files"
	sealing      = "it changes a file for good through a read-only descriptor"
	sourceRoutes = "a source route sends packets to another host than the one judged"
	hardware     = "it reaches hardware past the gate"
)

var foreignEntry = door("32-bit entry", 0, "calls by the 32-bit entries are not gated")

// entries is the table of every call that guard does not simply let run. The
// filter, both backends and docs/system-calls.md are derived from it. The first
// row that matches a call takes it.
var entries = sync.OnceValue(func() []entry {
	is, lacks := seccomp.Is, seccomp.Lacks
	request := func(e entry, number uint32) entry { return e.when(is(1, number)) }
	option := func(e entry, number uint32) entry { return e.when(is(0, number)) }
	return append(append(legacyEntries(),
		row(opExec, "execve", unix.SYS_EXECVE, execveat, cwd, a0, a1, a2, zero),
		row(opExec, "execveat", unix.SYS_EXECVEAT, execveat),

		row(opOpen, "openat", unix.SYS_OPENAT, openat).opening(2),
		row(opOpen, "openat2", unix.SYS_OPENAT2, openat2),
		row(opOpen, "linkat", unix.SYS_LINKAT, linkat),
		row(opRename, "renameat", unix.SYS_RENAMEAT, renameat2, a0, a1, a2, a3, zero),
		row(opRename, "renameat2", unix.SYS_RENAMEAT2, renameat2),
		row(opDelete, "unlinkat", unix.SYS_UNLINKAT, unlinkat),
		row(opWrite, "mkdirat", unix.SYS_MKDIRAT, mkdirat),
		row(opWrite, "mknodat", unix.SYS_MKNODAT, mknodat),
		row(opWrite, "symlinkat", unix.SYS_SYMLINKAT, symlinkat, a1, a2, a0),
		row(opWrite, "bind", unix.SYS_BIND, bind),
		row(opWrite, "truncate", unix.SYS_TRUNCATE, truncate, cwd, a0, zero, a1),
		row(opWrite, "fchmod", unix.SYS_FCHMOD, chmod, a0, zero, byFD, a1),
		row(opWrite, "fchmodat", unix.SYS_FCHMODAT, chmod, a0, a1, zero, a2),
		row(opWrite, "fchmodat2", unix.SYS_FCHMODAT2, chmod, a0, a1, flagsIn(3), a2),
		row(opWrite, "fchown", unix.SYS_FCHOWN, chown, a0, zero, byFD, a1, a2),
		row(opWrite, "fchownat", unix.SYS_FCHOWNAT, chown, a0, a1, flagsIn(4), a2, a3),
		row(opWrite, "utimensat", unix.SYS_UTIMENSAT, setTimes(nanoseconds), a0, a1, flagsIn(3), a2),
		row(opWrite, "setxattr", unix.SYS_SETXATTR, setxattr, cwd, a0, zero, a1, a2, a3),
		row(opWrite, "lsetxattr", unix.SYS_LSETXATTR, setxattr, cwd, a0, noFollow, a1, a2, a3),
		row(opWrite, "fsetxattr", unix.SYS_FSETXATTR, setxattr, a0, zero, byFD, a1, a2, a3),
		row(opWrite, "removexattr", unix.SYS_REMOVEXATTR, removexattr, cwd, a0, zero, a1),
		row(opWrite, "lremovexattr", unix.SYS_LREMOVEXATTR, removexattr, cwd, a0, noFollow, a1),
		row(opWrite, "fremovexattr", unix.SYS_FREMOVEXATTR, removexattr, a0, zero, byFD, a1),
		request(row(opWrite, "ioctl(FS_IOC_SETFLAGS)", unix.SYS_IOCTL, setByIoctl(4), a0, zero, byFD, a1, a2), unix.FS_IOC_SETFLAGS),
		request(row(opWrite, "ioctl(FS_IOC_FSSETXATTR)", unix.SYS_IOCTL, setByIoctl(28), a0, zero, byFD, a1, a2), fsSetXattr),
		request(row(opWrite, "ioctl(FS_IOC_SETVERSION)", unix.SYS_IOCTL, setByIoctl(4), a0, zero, byFD, a1, a2), fsSetVersion),
		request(row(opWrite, "ioctl(EXT4_IOC_SETVERSION)", unix.SYS_IOCTL, setByIoctl(4), a0, zero, byFD, a1, a2), ext4SetVersion),
		request(row(opWrite, "ioctl(BTRFS_IOC_SUBVOL_SETFLAGS)", unix.SYS_IOCTL, setByIoctl(8), a0, zero, byFD, a1, a2), btrfsSetFlags),
		request(row(opWrite, "ioctl(FAT_IOCTL_SET_ATTRIBUTES)", unix.SYS_IOCTL, setByIoctl(4), a0, zero, byFD, a1, a2), fatSetAttrs),

		row(opConnect, "connect", unix.SYS_CONNECT, connect),
		row(opConnect, "sendto", unix.SYS_SENDTO, sendto).when(seccomp.IsNot(4, 0)),
		row(opConnect, "sendmsg", unix.SYS_SENDMSG, sendmsg),
		row(opConnect, "sendmmsg", unix.SYS_SENDMMSG, sendmmsg),
		row(opListen, "listen", unix.SYS_LISTEN, listen),

		row(opSignal, "kill", unix.SYS_KILL, kill),
		row(opSignal, "tkill", unix.SYS_TKILL, signalTo),
		// Go preempts its own threads with a storm of SIGURG, which does nothing by default.
		row(opSignal, "tgkill", unix.SYS_TGKILL, signalTo, a1, a2).when(seccomp.IsNot(2, uint64(unix.SIGURG))),
		row(opSignal, "rt_sigqueueinfo", unix.SYS_RT_SIGQUEUEINFO, signalTo),
		row(opSignal, "rt_tgsigqueueinfo", unix.SYS_RT_TGSIGQUEUEINFO, signalTo, a1, a2),
		row(opSignal, "pidfd_send_signal", unix.SYS_PIDFD_SEND_SIGNAL, pidfdSendSignal),
		request(row(opSignal, "fcntl(F_SETOWN)", unix.SYS_FCNTL, setOwner), unix.F_SETOWN),
		request(row(opSignal, "fcntl(F_SETOWN_EX)", unix.SYS_FCNTL, setOwnerFromMemory), unix.F_SETOWN_EX),
		request(row(opSignal, "ioctl(FIOSETOWN)", unix.SYS_IOCTL, setOwnerFromMemory), fioSetOwn),
		request(row(opSignal, "ioctl(SIOCSPGRP)", unix.SYS_IOCTL, setOwnerFromMemory), unix.SIOCSPGRP),
		row(opSignal, "prlimit64", unix.SYS_PRLIMIT64, setLimit).when(seccomp.IsNot(2, 0)),

		option(row(opDebug, "ptrace(TRACEME)", unix.SYS_PTRACE, traceMe), unix.PTRACE_TRACEME),
		option(row(opDebug, "ptrace(ATTACH)", unix.SYS_PTRACE, attach, a1), unix.PTRACE_ATTACH),
		option(row(opDebug, "ptrace(SEIZE)", unix.SYS_PTRACE, attach, a1), unix.PTRACE_SEIZE),
		row(opDebug, "clone(CLONE_UNTRACED)", unix.SYS_CLONE, cloneUntraced).when(seccomp.Has(0, unix.CLONE_UNTRACED)),
		row(opDebug, "process_vm_readv", unix.SYS_PROCESS_VM_READV, reachInto),
		row(opDebug, "process_vm_writev", unix.SYS_PROCESS_VM_WRITEV, reachInto),
		row(opDebug, "pidfd_getfd", unix.SYS_PIDFD_GETFD, reachByPidfd),
		row(opDebug, "perf_event_open", unix.SYS_PERF_EVENT_OPEN, perfEventOpen, a1, a4),

		row(noted, "socketpair", unix.SYS_SOCKETPAIR, newSocket).when(seccomp.IsNot(0, unix.AF_UNIX)),
		row(noted, "recvfrom", unix.SYS_RECVFROM, recvfrom).when(seccomp.IsNot(4, 0)),
		row(noted, "recvmsg", unix.SYS_RECVMSG, recvmsg),
		row(noted, "flock(LOCK_NB)", unix.SYS_FLOCK, tryLock).when(seccomp.Has(1, unix.LOCK_NB)),
		request(row(noted, "fcntl(F_OFD_SETLK)", unix.SYS_FCNTL, tryLock), unix.F_OFD_SETLK),
		request(row(noted, "fcntl(F_OFD_GETLK)", unix.SYS_FCNTL, tryLock), unix.F_OFD_GETLK),
		request(row(noted, "fcntl(F_SETLEASE)", unix.SYS_FCNTL, setLease), unix.F_SETLEASE),
		row(noted, "umask", unix.SYS_UMASK, setUmask),
		row(noted, "chdir", unix.SYS_CHDIR, changeDirectory),
		row(noted, "fchdir", unix.SYS_FCHDIR, changeDirectory),
		row(noted, "chroot", unix.SYS_CHROOT, chroot),
		row(noted, "unshare", unix.SYS_UNSHARE, unshare),
		row(noted, "capset", unix.SYS_CAPSET, setCredentials),
		row(noted, "setuid", unix.SYS_SETUID, setCredentials).ifPrivileged(),
		row(noted, "setgid", unix.SYS_SETGID, setCredentials).ifPrivileged(),
		row(noted, "setreuid", unix.SYS_SETREUID, setCredentials).ifPrivileged(),
		row(noted, "setregid", unix.SYS_SETREGID, setCredentials).ifPrivileged(),
		row(noted, "setresuid", unix.SYS_SETRESUID, setCredentials).ifPrivileged(),
		row(noted, "setresgid", unix.SYS_SETRESGID, setCredentials).ifPrivileged(),
		row(noted, "setfsuid", unix.SYS_SETFSUID, setCredentials).ifPrivileged(),
		row(noted, "setfsgid", unix.SYS_SETFSGID, setCredentials).ifPrivileged(),
		row(noted, "setgroups", unix.SYS_SETGROUPS, setCredentials).ifPrivileged(),
		option(row(noted, "prctl(PR_CAPBSET_DROP)", unix.SYS_PRCTL, setCredentials), unix.PR_CAPBSET_DROP).ifPrivileged(),
		option(row(noted, "prctl(PR_SET_SECUREBITS)", unix.SYS_PRCTL, setCredentials), unix.PR_SET_SECUREBITS).ifPrivileged(),
		option(row(noted, "prctl(PR_SET_DUMPABLE)", unix.SYS_PRCTL, setDumpable), unix.PR_SET_DUMPABLE),
		option(row(noted, "prctl(PR_GET_DUMPABLE)", unix.SYS_PRCTL, getDumpable), unix.PR_GET_DUMPABLE),
		option(row(noted, "prctl(0x67756172)", unix.SYS_PRCTL, openChannel), sessionOption),
		option(row(noted, "setrlimit(RLIMIT_CORE)", unix.SYS_SETRLIMIT, setLimit, zero, a0, a1, zero), unix.RLIMIT_CORE),

		door("mount", unix.SYS_MOUNT, mounts),
		door("umount2", unix.SYS_UMOUNT2, mounts),
		door("pivot_root", unix.SYS_PIVOT_ROOT, mounts),
		door("open_tree", unix.SYS_OPEN_TREE, mounts),
		door("move_mount", unix.SYS_MOVE_MOUNT, mounts),
		door("fsopen", unix.SYS_FSOPEN, mounts),
		door("fsmount", unix.SYS_FSMOUNT, mounts),
		door("fspick", unix.SYS_FSPICK, mounts),
		door("mount_setattr", unix.SYS_MOUNT_SETATTR, mounts),
		door("setns", unix.SYS_SETNS, "another namespace would give files and processes new names"),
		door("open_by_handle_at", unix.SYS_OPEN_BY_HANDLE_AT, handles),
		door("fanotify_init", unix.SYS_FANOTIFY_INIT, handles).when(lacks(0, unix.FAN_REPORT_FID|unix.FAN_REPORT_DIR_FID)),
		door("init_module", unix.SYS_INIT_MODULE, kernel),
		door("finit_module", unix.SYS_FINIT_MODULE, kernel),
		door("delete_module", unix.SYS_DELETE_MODULE, kernel),
		door("kexec_load", unix.SYS_KEXEC_LOAD, kernel),
		door("kexec_file_load", unix.SYS_KEXEC_FILE_LOAD, kernel),
		door("bpf", unix.SYS_BPF, kernel),
		door("swapon", unix.SYS_SWAPON, kernel),
		door("swapoff", unix.SYS_SWAPOFF, kernel),
		door("acct", unix.SYS_ACCT, kernel),
		door("quotactl(Q_QUOTAON)", unix.SYS_QUOTACTL, kernel).when(seccomp.Masked(0, 0xffffff00, quotaOn)),
		door("reboot", unix.SYS_REBOOT, hardware),
		request(door("ioctl(TIOCSTI)", unix.SYS_IOCTL, typing), unix.TIOCSTI),
		request(door("ioctl(TIOCLINUX)", unix.SYS_IOCTL, typing), unix.TIOCLINUX),
		request(door("ioctl(FS_IOC_ENABLE_VERITY)", unix.SYS_IOCTL, sealing), unix.FS_IOC_ENABLE_VERITY),
		request(door("ioctl(FS_IOC_SET_ENCRYPTION_POLICY)", unix.SYS_IOCTL, sealing), unix.FS_IOC_SET_ENCRYPTION_POLICY),
		request(door("ioctl(BTRFS_IOC_SET_RECEIVED_SUBVOL)", unix.SYS_IOCTL, sealing), 0xc0c89425),
		request(door("ioctl(BTRFS_IOC_SET_RECEIVED_SUBVOL_32)", unix.SYS_IOCTL, sealing), 0xc0c09425),
		request(door("ioctl(BTRFS_IOC_SNAP_CREATE)", unix.SYS_IOCTL, volumes), 0x50009401),
		request(door("ioctl(BTRFS_IOC_SNAP_CREATE_V2)", unix.SYS_IOCTL, volumes), 0x50009417),
		request(door("ioctl(BTRFS_IOC_SUBVOL_CREATE)", unix.SYS_IOCTL, volumes), 0x5000940e),
		request(door("ioctl(BTRFS_IOC_SUBVOL_CREATE_V2)", unix.SYS_IOCTL, volumes), 0x50009418),
		request(door("ioctl(BTRFS_IOC_SNAP_DESTROY)", unix.SYS_IOCTL, volumes), 0x5000940f),
		request(door("ioctl(BTRFS_IOC_SNAP_DESTROY_V2)", unix.SYS_IOCTL, volumes), 0x5000943f),
		request(door("ioctl(XFS_IOC_OPEN_BY_HANDLE)", unix.SYS_IOCTL, handles), 0xc038586b),
		door("setsockopt(IP_OPTIONS)", unix.SYS_SETSOCKOPT, sourceRoutes).when(is(1, unix.SOL_IP), is(2, unix.IP_OPTIONS)),
		door("setsockopt(IPV6_RTHDR)", unix.SYS_SETSOCKOPT, sourceRoutes).when(is(1, unix.SOL_IPV6), is(2, unix.IPV6_RTHDR)),
		door("setsockopt(IPV6_2292PKTOPTIONS)", unix.SYS_SETSOCKOPT, sourceRoutes).when(is(1, unix.SOL_IPV6), is(2, unix.IPV6_2292PKTOPTIONS)),
		option(door("prctl(PR_SET_MM)", unix.SYS_PRCTL, "it would change which program a process seems to be"), unix.PR_SET_MM),
		quietDoor("seccomp(NEW_LISTENER)", unix.SYS_SECCOMP, unix.EBUSY, "a second listener could answer calls in guard's place").
			when(seccomp.Has(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), seccomp.IsNot(2, 0)), // with no filter it is a probe
		quietDoor("io_uring_setup", unix.SYS_IO_URING_SETUP, unix.ENOSYS, rings),
		quietDoor("io_uring_enter", unix.SYS_IO_URING_ENTER, unix.ENOSYS, rings),
		quietDoor("io_uring_register", unix.SYS_IO_URING_REGISTER, unix.ENOSYS, rings),
		quietDoor("keyctl", unix.SYS_KEYCTL, unix.ENOSYS, keys),
		quietDoor("add_key", unix.SYS_ADD_KEY, unix.ENOSYS, keys),
		quietDoor("request_key", unix.SYS_REQUEST_KEY, unix.ENOSYS, keys),

		// Its flags are in memory, where CLONE_UNTRACED could hide. libc falls back to clone.
		absent("clone3", unix.SYS_CLONE3, unix.ENOSYS),
		// Descriptors that guard opens would pass the tree's own rules by.
		absent("landlock_create_ruleset", unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS).when(seccomp.IsNot(3, LandlockPass)),
	), unusualSockets()...)
})
