package program

import (
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/policy"
)

const (
	// surveyLife is how long a program that has just been installed or
	// upgraded may have copies that go unrecognised.
	surveyLife = 5 * time.Second
	maxHashes  = 4096
)

// twins finds the watched programs that a file is a link to or a copy of.
type twins struct {
	mu sync.Mutex
	// bySize lists the installed files of the programs that a policy watches.
	bySize   map[int64][]original
	policy   *policy.Policy
	surveyed time.Time
	hashes   map[version][sha256.Size]byte
}

type original struct {
	path    string
	version version
}

// A version stands for a file's content: any write moves its ctime.
type version struct {
	device, inode uint64
	changed       unix.Timespec
}

func versionOf(stat *unix.Stat_t) version { return version{stat.Dev, stat.Ino, stat.Ctim} }

func (t *twins) of(p *policy.Policy, dirs []string, e Exec, stat *unix.Stat_t) (paths []string) {
	own := versionOf(stat)
	for _, o := range t.sized(p, dirs, stat.Size) {
		if o.version.device == own.device && o.version.inode == own.inode || t.same(own, e, o) {
			paths = append(paths, o.path)
		}
	}
	return paths
}

func (t *twins) sized(p *policy.Policy, dirs []string, size int64) []original {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.policy != p || time.Since(t.surveyed) > surveyLife {
		t.bySize, t.policy, t.surveyed = survey(p.Watched(), dirs), p, time.Now()
	}
	return t.bySize[size]
}

// survey finds the files of the watched programs, and of the loader, which
// runs any of them.
func survey(watched, dirs []string) map[int64][]original {
	if len(watched) == 0 {
		return nil
	}
	paths, _ := filepath.Glob("/lib*/ld-*.so.*")
	var names []string
	for _, program := range watched {
		if filepath.IsAbs(program) {
			paths = append(paths, program)
		} else {
			names = append(names, program)
		}
	}
	for _, dir := range dirs {
		for _, name := range present(dir, names) {
			paths = append(paths, dir+"/"+name)
		}
	}
	bySize := map[int64][]original{}
	for _, path := range paths {
		var stat unix.Stat_t
		// What a multi-call binary does depends on its name, not its content.
		if unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG &&
			(!multiCall(RealPath(path), &stat) || slices.Contains(multiCallNames, filepath.Base(path))) {
			bySize[stat.Size] = append(bySize[stat.Size], original{path, versionOf(&stat)})
		}
	}
	return bySize
}

// present narrows a long sorted list of names to those in a directory, where
// one listing is cheaper than trying each.
func present(dir string, names []string) []string {
	if len(names) < 200 {
		return names
	}
	entries, _ := os.ReadDir(dir)
	var found []string
	for _, entry := range entries {
		if _, ok := slices.BinarySearch(names, entry.Name()); ok {
			found = append(found, entry.Name())
		}
	}
	return found
}

// same compares contents. A file that cannot be read is taken for a copy,
// which can only make a rule refuse it.
func (t *twins) same(own version, e Exec, o original) bool {
	a, errA := t.hash(own, e.Path, e.File)
	b, errB := t.hash(o.version, o.path, nil)
	return errA != nil || errB != nil || a == b
}

func (t *twins) hash(v version, path string, file *os.File) (sum [sha256.Size]byte, err error) {
	t.mu.Lock()
	sum, known := t.hashes[v]
	t.mu.Unlock()
	if known {
		return sum, nil
	}
	if file == nil {
		if file, err = os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err != nil {
			return sum, err
		}
		defer func() { _ = file.Close() }()
	}
	info, err := file.Stat()
	if err != nil {
		return sum, err
	}
	digest := sha256.New()
	if _, err = io.Copy(digest, io.NewSectionReader(file, 0, info.Size())); err != nil {
		return sum, err
	}
	digest.Sum(sum[:0])

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hashes == nil || len(t.hashes) == maxHashes {
		t.hashes = map[version][sha256.Size]byte{}
	}
	t.hashes[v] = sum
	return sum, nil
}
