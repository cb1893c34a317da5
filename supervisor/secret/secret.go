// Package secret tells a secret by what it is: by its content, its mode, its name
// or another name that leads to it. Of guard it imports only policy.
package secret

import (
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// Finder looks into files. It is safe for concurrent use.
type Finder struct {
	homes []string
	// toolRoots are the directories in which each tool has one of its name.
	toolRoots []string
	uid       uint32
	// modeTells is false under a umask that makes every file owner-only.
	modeTells bool
	names     func() *otherNames
}

// NewFinder takes the real paths of the home directories, and of those like
// ~/.config, and the umask under which the user makes files.
func NewFinder(homes, toolRoots []string, umask uint64) *Finder {
	f := &Finder{homes: homes, toolRoots: toolRoots, uid: uint32(os.Geteuid()), modeTells: umask&0o044 != 0o044}
	f.names = sync.OnceValue(f.findNames)
	return f
}

// Umask reads what the system call could only swap, under the feet of other threads.
func Umask() uint64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, _ := strconv.ParseUint(digits, 8, 32)
	return mask
}

// Examine judges the file at a real path. If fd is not 0, it holds that file.
func (f *Finder) Examine(file string, fd int) policy.Secret {
	if f.isSource(file) {
		return policy.Secret{}
	}
	if fd == 0 {
		pin, err := unix.Open(file, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return policy.Secret{Found: err == unix.EMFILE || err == unix.ENFILE || err == unix.ENOMEM}
		}
		defer unix.Close(pin)
		fd = pin
	}
	s := sample{fd: fd, uid: f.uid}
	if unix.Fstat(fd, &s.Stat_t) != nil {
		return policy.Secret{Found: true}
	}
	if s.Mode&unix.S_IFMT != unix.S_IFREG || s.Size == 0 {
		return policy.Secret{}
	}
	defer s.release()
	// The other names come first, since they are the ones that say whose it is.
	for _, name := range append(f.names().of(file, &s.Stat_t), file) {
		if at := f.locate(name); f.tells(name, at, &s) {
			return policy.Secret{Found: true, Tool: at.tool}
		}
	}
	return policy.Secret{}
}

func (f *Finder) tells(name string, at place, s *sample) bool {
	private := at.own && !at.cache && f.modeTells && s.Mode&0o177 == 0 && s.Size <= maxPrivate && !isPlainSettings(name)
	telling := isTelling(name, at.own)
	if !telling && !private && s.Size > maxSample {
		return false
	}
	text, err := s.head()
	switch {
	case err == unix.EACCES && s.Uid != s.uid:
		return false // nor can the tree read it
	case err != nil:
		return true
	case isProgram(text):
		return false
	}
	private = private && (s.Size > maxSample || !isHarmlessSettings(name, text))
	return (telling || private) && !isPublic(text) || holdsSecret(text, at.own)
}

// A place says where a file lies.
type place struct {
	// own: among a tool's own files, such as ~/.tool/x, ~/.toolrc and ~/.config/tool/x.
	own, cache bool
	tool       string
}

func (f *Finder) locate(file string) place {
	for _, root := range f.toolRoots {
		if entry, ok := entryIn(root, file); ok {
			return place{own: true, tool: toolOf(entry)}
		}
	}
	for _, home := range f.homes {
		if entry, ok := entryIn(home, file); ok && entry[0] == '.' {
			return place{own: true, cache: entry == ".cache", tool: toolOf(entry)}
		}
	}
	if dir := path.Dir(file); path.Base(dir) == ".git" {
		return place{own: path.Base(file) == "config", tool: "git"}
	}
	return place{}
}

// entryIn returns the entry of dir that is file, or holds it.
func entryIn(dir, file string) (string, bool) {
	if len(file) <= len(dir)+1 || !policy.Within(file, dir) {
		return "", false
	}
	entry, _, _ := strings.Cut(strings.TrimPrefix(file[len(dir):], "/"), "/")
	return entry, true
}

// toolOf returns the program that .tool, tool.d, .toolrc or .toolconfig is named after.
func toolOf(entry string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(entry, "."), ".")
	for _, suffix := range []string{"rc", "config"} {
		if stem, cut := strings.CutSuffix(name, suffix); cut && len(stem) > 1 {
			return stem
		}
	}
	return name
}

const (
	// maxSample is the largest file that is judged by its content.
	maxSample = 32 << 10
	// maxPrivate is the largest that is judged by its mode. Beyond it lie downloads, which keep the mode of a temporary file.
	maxPrivate = 16 << 20
)

var buffers = sync.Pool{New: func() any { return new([maxSample]byte) }}

// A sample is a file whose start is read at most once.
type sample struct {
	unix.Stat_t
	fd     int
	uid    uint32
	buffer *[maxSample]byte
	length int
	err    error
}

func (s *sample) head() ([]byte, error) {
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[maxSample]byte)
		if s.length, s.err = unix.Pread(s.fd, s.buffer[:], 0); s.err != nil {
			s.length, s.err = s.readAnew()
		}
	}
	return s.buffer[:max(s.length, 0)], s.err
}

// readAnew is for a descriptor that only pins the file.
func (s *sample) readAnew() (int, error) {
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(s.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return unix.Read(fd, s.buffer[:])
}

func (s *sample) release() {
	if s.buffer != nil {
		buffers.Put(s.buffer)
	}
}
