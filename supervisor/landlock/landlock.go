// Package landlock has the kernel enforce a policy's allowlist for reads. It may
// import policy and raw.
//
// A ruleset handles reading files and listing directories, which every version
// of Landlock can. Its other rights do not matter: guard, which is outside the
// ruleset, makes the tree's writes, renames and links.
package landlock

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
)

// Ruleset is a descriptor, closed on exec.
type Ruleset int

func create() (Ruleset, error) {
	handled := uint64(unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR)
	fd, err := raw.New(unix.SYS_LANDLOCK_CREATE_RULESET, raw.Pointer(&handled), raw.Int(8)).Do()
	if err != nil {
		return -1, fmt.Errorf("the build profile needs Landlock, which is not available (%w); "+
			"add landlock to the kernel's lsm= list and allow it in a container's profile, or use another profile", err)
	}
	return Ruleset(fd), nil
}

// Probe tries whether Landlock can be used.
func Probe() error {
	r, err := create()
	if err == nil {
		unix.Close(int(r))
	}
	return err
}

// New makes a ruleset of grants, and the directories that they lack.
func New(grants []policy.Grant) (Ruleset, error) {
	r, err := create()
	if err != nil {
		return r, err
	}
	for _, g := range grants {
		if err := r.grant(g); err != nil {
			unix.Close(int(r))
			return -1, fmt.Errorf("have Landlock open %s: %w", g.Path, err)
		}
	}
	return r, nil
}

// gone are the errors of a path that has changed since it was judged, or that the
// tree could not reach either. It stays closed.
var gone = []error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES, unix.EPERM}

func (r Ruleset) grant(g policy.Grant) error {
	if g.Missing {
		_ = os.MkdirAll(g.Path, 0o755) // nor could the tree make it
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, g.Path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if slices.Contains(gone, err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || (stat.Mode&unix.S_IFMT == unix.S_IFDIR) != g.Directory {
		return err
	}
	access := uint64(unix.LANDLOCK_ACCESS_FS_READ_FILE)
	if g.Listing {
		access = unix.LANDLOCK_ACCESS_FS_READ_DIR
	}
	if _, err = r.add(fd, access).Do(); errors.Is(err, unix.EBADFD) {
		return nil // a namespace's file, which Landlock does not judge
	}
	return err
}

func (r Ruleset) add(fd int, access uint64) raw.Call {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	return raw.New(unix.SYS_LANDLOCK_ADD_RULE, raw.Int(r), raw.Int(unix.LANDLOCK_RULE_PATH_BENEATH), raw.Pointer(&rule))
}

// maxInherited keeps a forked child's list of calls short.
const maxInherited = 64

// Enforce returns the calls that put a forked child under the ruleset. It can
// reopen the files that it inherits for reading, as by /dev/stdin. The child adds
// those itself, since its terminal may not be guard's.
// Precondition: the child has set no_new_privs.
func (r Ruleset) Enforce(inherited []int) ([]raw.Call, error) {
	var calls []raw.Call
	for _, fd := range inherited {
		if len(calls) < maxInherited && readsFile(fd) {
			calls = append(calls, r.add(fd, unix.LANDLOCK_ACCESS_FS_READ_FILE).Optional()) // a pipe takes no rule, and needs none
		}
	}
	drop, err := dropCapabilities()
	return append(calls, raw.New(unix.SYS_LANDLOCK_RESTRICT_SELF, raw.Int(r)), drop), err
}

func readsFile(fd int) bool {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && flags&(unix.O_WRONLY|unix.O_PATH) == 0 && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR
}

// dropCapabilities takes from root what reads memory through /proc in spite of
// Landlock: the kernel's in kcore, and other processes' in environ. Under
// no_new_privs an exec does not bring it back.
func dropCapabilities() (raw.Call, error) {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return raw.Call{}, fmt.Errorf("read guard's capabilities: %w", err)
	}
	for _, c := range []int{unix.CAP_SYS_RAWIO, unix.CAP_SYS_ADMIN, unix.CAP_PERFMON} {
		set, bit := &sets[c/32], uint32(1)<<(c%32)
		set.Effective, set.Permitted, set.Inheritable = set.Effective&^bit, set.Permitted&^bit, set.Inheritable&^bit
	}
	return raw.New(unix.SYS_CAPSET, raw.Pointer(&header), raw.Pointer(&sets)), nil
}
