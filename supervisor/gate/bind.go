package gate

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// bind takes (socket, address, length). Binding to a path makes a file. Guard
// binds every socket, since another thread could turn any address into a path.
func bind(c *call) (reply, error) {
	socket, err := c.take(c.int(0))
	if err != nil {
		return reply{}, err
	}
	defer unix.Close(socket)
	domain, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return reply{}, err
	}
	const maxAddress = 128
	if c.int(2) < 0 || c.int(2) > maxAddress {
		return reply{}, unix.EINVAL
	}
	address := make([]byte, c.int(2))
	if err := c.read(c.args[1], address); err != nil {
		return reply{}, err
	}
	if !c.backend.Valid() {
		return reply{}, unix.ESRCH
	}
	if domain == unix.AF_UNIX && len(address) > 2 && len(address) <= unix.SizeofSockaddrUnix &&
		binary.NativeEndian.Uint16(address) == unix.AF_UNIX && address[2] != 0 {
		name, _, _ := bytes.Cut(address[2:], []byte{0})
		return c.bindPath(socket, string(name))
	}
	if domain == unix.AF_NETLINK && c.bindAsCaller(socket, address) {
		return reply{effect: true}, nil
	}
	return performed(c.caller.Do(bindTo(socket, address)))
}

func bindTo(socket int, address []byte) raw.Call {
	return raw.New(unix.SYS_BIND, raw.Int(socket), raw.Slice(address), raw.Int(len(address)))
}

// bindAsCaller gives a netlink socket the port that the kernel tries first,
// which is the pid of whoever binds. Some programs count on that.
func (c *call) bindAsCaller(socket int, address []byte) bool {
	const port = 4
	if len(address) < unix.SizeofSockaddrNetlink || binary.NativeEndian.Uint32(address[port:]) != 0 {
		return false
	}
	address = bytes.Clone(address)
	binary.NativeEndian.PutUint32(address[port:], uint32(c.caller.PID))
	_, err := c.caller.Do(bindTo(socket, address))
	return err == nil
}

// bindPath has no *at call to use, so it changes guard's working directory.
// Holding names alone keeps the tree from changing what the path means meanwhile.
func (c *call) bindPath(socket int, name string) (reply, error) {
	defer c.names.own(c.umask())()
	entry, err := c.caller.Entry(resolve.Path{Dir: unix.AT_FDCWD, Name: name})
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	if entry.Exists() || entry.Dotted() {
		return reply{}, unix.EADDRINUSE
	}
	cwd, err := c.caller.Descriptor(unix.AT_FDCWD)
	if err != nil {
		return reply{}, err
	}
	defer cwd.Close()

	// A socket keeps the name it was given, so use the caller's if it leads guard
	// to the same directory.
	dir := cwd.FD
	if !leadsTo(dir, name[:len(name)-len(entry.Name)]+".", &entry.Dir) {
		dir, name = entry.Dir.FD, entry.Name
	}
	if name[0] != '/' {
		if err := unix.Fchdir(dir); err != nil {
			return reply{}, fmt.Errorf("enter the socket's directory: %w", err)
		}
		defer func() { _ = unix.Chdir("/") }()
	}
	address := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
	return c.change(bindTo(socket, address), c.decide(policy.Action{Op: policy.Write}, &entry.File))
}

func leadsTo(dir int, path string, want *resolve.File) bool {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	got, err := resolve.StatAt(fd, "")
	return err == nil && got.ID == want.ID && got.Mount == want.Mount
}
