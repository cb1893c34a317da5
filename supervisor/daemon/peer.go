package daemon

import (
	"errors"
	"net"
	"os/user"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// peer is who the kernel says made a connection.
type peer struct {
	pid    int32
	uid    uint32
	groups []uint32
	// name is the account's, or the uid if it has none.
	name  string
	named bool
}

func (p *peer) isAdmin(s *setup) bool {
	return p.uid == 0 || s.admins != nil && slices.Contains(p.groups, *s.admins)
}

func credentials(conn *net.UnixConn) (p peer, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return p, err
	}
	closed := raw.Control(func(fd uintptr) {
		var cred *unix.Ucred
		if cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			p.groups, err = peerGroups(int(fd))
			p.pid, p.uid, p.groups = cred.Pid, cred.Uid, append(p.groups, cred.Gid)
			p.name, p.named = accountName(p.uid)
		}
	})
	return p, errors.Join(closed, err)
}

func accountName(uid uint32) (name string, named bool) {
	id := strconv.FormatUint(uint64(uid), 10)
	if account, err := user.LookupId(id); err == nil {
		return account.Username, true
	}
	return id, false
}

func peerGroups(fd int) ([]uint32, error) {
	for size := uint32(256); ; { // too small a buffer is told the size
		groups := make([]uint32, size/4)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return groups[:size/4], nil
		} else if errno != unix.ERANGE {
			return nil, errno
		}
	}
}

var errInside = errors.New("the daemon answers only the process that connected, and so nothing inside a session")

// proofPatience is how long a connection may stay silent at first.
const proofPatience = 10 * time.Second

// checkProof reads what link sends first: a pipe that the connecting process has
// locked. In a session guard connects for the tree, and may send for it too, so
// credentials do not tell the two apart. But guard never takes a lock for it.
func (p *peer) checkProof(conn *net.UnixConn) error {
	// A socket unit may have the kernel add credentials.
	room := make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4))
	_ = conn.SetReadDeadline(time.Now().Add(proofPatience)) // it fails if the read would
	_, used, _, _, err := conn.ReadMsgUnix([]byte{0}, room)
	if err = errors.Join(err, conn.SetReadDeadline(time.Time{})); err != nil {
		return err
	}
	messages, _ := unix.ParseSocketControlMessage(room[:used])
	var fds []int
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	err = errInside
	for _, fd := range fds {
		// Of a file, its file system could name any holder.
		_, notPipe := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		if notPipe == nil && unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK && lock.Pid == p.pid {
			err = nil
		}
		unix.Close(fd)
	}
	return err
}
