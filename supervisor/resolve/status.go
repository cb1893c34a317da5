package resolve

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Status is a thread's /proc/TID/status, whose umask, groups, signals and
// filter count the procfs library leaves out.
type Status []byte

// ReadStatus reads the status of a thread.
func ReadStatus(tid int) (Status, error) {
	return readAll(unix.AT_FDCWD, "/proc/"+strconv.Itoa(tid)+"/status")
}

// Numbers returns the numbers on the line of key.
func (s Status) Numbers(key string, base int) (numbers []uint64) {
	// The name on the first line has its line breaks escaped.
	_, rest, _ := bytes.Cut(s, []byte("\n"+key+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	for field := range strings.FieldsSeq(string(line)) {
		n, _ := strconv.ParseUint(field, base, 64)
		numbers = append(numbers, n)
	}
	return numbers
}

// Number returns the first number on the line of key, or 0.
func (s Status) Number(key string, base int) uint64 {
	if numbers := s.Numbers(key, base); len(numbers) > 0 {
		return numbers[0]
	}
	return 0
}

// Dead reports whether the process has ended, and only waits to be reaped.
func (s Status) Dead() bool {
	return bytes.Contains(s, []byte("\nState:\tZ")) && s.Number("Threads", 10) <= 1
}

// readAll reads a file of /proc without os.File, whose six further system calls
// would be made at every exec.
func readAll(dir int, name string) ([]byte, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	data := make([]byte, 0, 4096)
	for {
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if n <= 0 {
			return data, err
		}
		data = slices.Grow(data[:len(data)+n], 1)
	}
}

// Stopped reports whether the thread is stopped under its tracer.
func (s Status) Stopped() bool { return bytes.Contains(s, []byte("\nState:\tt")) }
