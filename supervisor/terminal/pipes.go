package terminal

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// pipes passes on standard streams that are pipes. The tee or cat at the other
// end writes to the user's terminal, and must not draw over a question.
type pipes struct {
	// valve is locked while the screen is covered.
	valve   sync.RWMutex
	closing int // an eventfd
	pumps   sync.WaitGroup
}

type inode struct{ device, number uint64 }

func outputPipe(fd int) (id inode, ok bool) {
	var stat unix.Stat_t
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	ok = unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO && flags&unix.O_ACCMODE == unix.O_WRONLY
	return inode{stat.Dev, stat.Ino}, ok
}

func (p *pipes) open(inherited []int) (err error) {
	if p.closing, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return err
	}
	stdout, _ := outputPipe(unix.Stdout)
	stderr, _ := outputPipe(unix.Stderr)
	standIns := map[inode]int{}
	for _, fd := range inherited {
		id, ok := outputPipe(fd)
		if !ok || id != stdout && id != stderr {
			continue
		}
		if _, known := standIns[id]; !known {
			if standIns[id], err = p.standIn(fd); err != nil {
				return err
			}
			defer unix.Close(standIns[id])
		}
		if err := unix.Dup3(standIns[id], fd, 0); err != nil {
			return err
		}
	}
	return nil
}

// standIn returns a pipe whose contents go on to fd.
func (p *pipes) standIn(fd int) (int, error) {
	var ends [2]int
	out, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err == nil {
		err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	}
	if err == nil {
		p.pumps.Go(func() { p.pump(ends[0], out) })
	}
	return ends[1], err
}

// pump closes each end when the other is closed, so both sides see what they would have.
func (p *pipes) pump(in, out int) {
	reader := os.NewFile(uintptr(out), "pipe")
	defer reader.Close()
	defer unix.Close(in)
	buffer := make([]byte, maxQueued)
	for {
		fds := []unix.PollFd{{Fd: int32(in), Events: unix.POLLIN}, {Fd: int32(out)}, {Fd: int32(p.closing), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds, -1); err == unix.EINTR {
			continue
		}
		if fds[0].Revents&unix.POLLIN == 0 || fds[1].Revents != 0 {
			return
		}
		p.valve.RLock()
		n, _ := unix.Read(in, buffer)
		p.valve.RUnlock()
		if _, err := reader.Write(buffer[:max(n, 0)]); err != nil {
			return
		}
	}
}

// close waits until all that was written has been passed on.
func (p *pipes) close() {
	ring(p.closing)
	p.pumps.Wait()
}

func ring(eventfd int) { _, _ = unix.Write(eventfd, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }
