package resolve

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// Credentials are a thread's rights. Nil stands for guard's own.
type Credentials struct {
	uid, gid ids
	groups   []uint32
	caps     uint64
	// namespace is the thread's user namespace, if that is not guard's. The
	// capabilities then count only in there.
	namespace *os.File
}

type ids struct{ real, effective, saved, fs uint64 }

func (s Status) credentials() (*Credentials, error) {
	uid, gid := s.Numbers("Uid", 10), s.Numbers("Gid", 10)
	if len(uid) != 4 || len(gid) != 4 {
		return nil, unix.ESRCH
	}
	c := &Credentials{uid: ids{uid[0], uid[1], uid[2], uid[3]}, gid: ids{gid[0], gid[1], gid[2], gid[3]}, caps: s.Number("CapEff", 16)}
	for _, group := range s.Numbers("Groups", 10) {
		c.groups = append(c.groups, uint32(group))
	}
	return c, nil
}

// identity is who guard is.
type identity struct {
	*Credentials
	permitted, inheritable uint64
	namespace              os.FileInfo // nil on a kernel without user namespaces
	filters                uint64
}

var self = sync.OnceValue(func() identity {
	status, err := ReadStatus(os.Getpid())
	var own *Credentials
	if err == nil {
		own, err = status.credentials()
	}
	if err != nil {
		panic(fmt.Sprintf("read guard's own status, which Open could: %v", err))
	}
	namespace, _ := os.Stat("/proc/self/ns/user")
	return identity{own, status.Number("CapPrm", 16), status.Number("CapInh", 16), namespace, status.Number("Seccomp_filters", 10)}
})

// Privileged reports whether a process that guard starts can change its ids or
// lose capabilities without entering a user namespace.
func Privileged() bool {
	own := self()
	same := func(i ids) bool { return i == ids{i.real, i.real, i.real, i.real} }
	return own.permitted != 0 || own.uid.real == 0 || !same(own.uid) || !same(own.gid)
}

// Filtered reports whether the thread is under more filters than guard is.
func (s Status) Filtered() bool { return s.Number("Seccomp_filters", 10) > self().filters }

// ReadCredentials returns the present rights of a thread.
func ReadCredentials(tid int) (*Credentials, error) {
	status, err := ReadStatus(tid)
	if err != nil {
		return nil, err
	}
	c, err := status.credentials()
	if err != nil {
		return nil, err
	}
	own := self()
	if own.namespace != nil {
		path := "/proc/" + strconv.Itoa(tid) + "/ns/user"
		info, err := os.Stat(path)
		if err == nil && !os.SameFile(info, own.namespace) {
			c.namespace, err = os.Open(path)
		}
		if err != nil {
			return nil, err
		}
	}
	if c.namespace == nil && c.sameIDs(own.Credentials) && c.caps == own.caps {
		return nil, nil
	}
	return c, nil
}

func (c *Credentials) sameIDs(other *Credentials) bool {
	return c.uid == other.uid && c.gid == other.gid && slices.Equal(c.groups, other.groups)
}

// FileUID returns the user id by which files are checked.
func (c *Credentials) FileUID() uint32 {
	if c == nil {
		c = self().Credentials
	}
	return uint32(c.uid.fs)
}

// Nested reports whether the thread is in a user namespace of the tree's.
func (c *Credentials) Nested() bool { return c != nil && c.namespace != nil }

// Do makes a call with no more rights than c.
// Precondition: the goroutine is locked to its thread.
func (c *Credentials) Do(call raw.Call) (int, error) { return c.with(0, call) }

// with is Do with the extra capabilities that stand in for being the caller.
func (c *Credentials) with(extra uint64, call raw.Call) (int, error) {
	switch {
	case c == nil:
		return call.Do()
	case c.namespace == nil:
		return c.assume(c.caps|extra, call.Do)
	}
	// Most calls need none of the namespace's capabilities, and a fork is slow.
	result, err := c.assume(extra, call.Do)
	if c.caps != 0 && (err == unix.EACCES || err == unix.EPERM) {
		return c.DoInside(call)
	}
	return result, err
}

// DoInside is Do for a call whose meaning depends on the user namespace, such
// as one that names ids. Memory that the call fills is lost.
func (c *Credentials) DoInside(call raw.Call) (int, error) {
	if !c.Nested() {
		return c.Do(call)
	}
	return c.assume(1<<unix.CAP_SYS_ADMIN, func() (int, error) {
		join := raw.New(unix.SYS_SETNS, raw.Int(c.namespace.Fd()), raw.Int(unix.CLONE_NEWUSER))
		helper, err := raw.Fork(unix.CLONE_FILES, join, setCaps(c.caps, c.caps, 0), call)
		if err != nil {
			return -1, err
		}
		var status unix.WaitStatus
		for err = unix.EINTR; err == unix.EINTR; {
			_, err = unix.Wait4(helper.PID, &status, unix.WALL, nil)
		}
		if err != nil || !status.Exited() {
			return -1, unix.EIO
		}
		return helper.Result(2)
	})
}

// assume runs act as c, on this thread alone. The saved ids and the permitted
// capabilities stay guard's, as the way back.
func (c *Credentials) assume(caps uint64, act func() (int, error)) (int, error) {
	own := self()
	if !Privileged() {
		return act()
	}
	defer func() {
		if err := own.become(c, own.caps); err != nil {
			panic(fmt.Sprintf("return to guard's own credentials: %v", err))
		}
	}()
	if err := c.become(own.Credentials, caps&own.permitted); err != nil {
		return -1, fmt.Errorf("take on the caller's credentials: %w", err)
	}
	return act()
}

// become changes this thread from the ids of from to those of c.
func (c *Credentials) become(from *Credentials, caps uint64) error {
	own := self()
	var steps []raw.Call
	if !c.sameIDs(from) {
		all, keep := setCaps(own.permitted, own.permitted, own.inheritable), raw.Int(-1)
		steps = append(steps, all)
		if !slices.Equal(c.groups, from.groups) {
			steps = append(steps, raw.New(unix.SYS_SETGROUPS, raw.Int(len(c.groups)), raw.Slice(c.groups)))
		}
		steps = append(steps,
			raw.New(unix.SYS_PRCTL, raw.Int(unix.PR_SET_KEEPCAPS), raw.Int(1)),
			raw.New(unix.SYS_SETRESGID, raw.Int(c.gid.real), raw.Int(c.gid.effective), keep),
			raw.New(unix.SYS_SETFSGID, raw.Int(c.gid.fs)),
			raw.New(unix.SYS_SETRESUID, raw.Int(c.uid.real), raw.Int(c.uid.effective), keep),
			all, // leaving root cleared them
			raw.New(unix.SYS_SETFSUID, raw.Int(c.uid.fs)))
	}
	for _, step := range append(steps, setCaps(caps, own.permitted, own.inheritable)) {
		if _, err := step.Do(); err != nil {
			return err
		}
	}
	return nil
}

func setCaps(effective, permitted, inheritable uint64) raw.Call {
	half := func(shift int) unix.CapUserData {
		return unix.CapUserData{Effective: uint32(effective >> shift), Permitted: uint32(permitted >> shift), Inheritable: uint32(inheritable >> shift)}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	return raw.New(unix.SYS_CAPSET, raw.Pointer(&header), raw.Slice([]unix.CapUserData{half(0), half(32)}))
}
