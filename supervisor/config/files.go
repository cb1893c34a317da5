package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// files is the policy's view of the file system. It remembers each link as it
// was first seen, so one that the tree makes later moves nothing at a reload.
type files struct {
	resolved map[string]resolution
	// read holds each file whose content the policy depends on. Only Watch replaces one.
	read map[string]content
	// follows, unless nil, picks the links that count.
	follows func(link string) bool
}

type resolution struct {
	path    string
	hops    []policy.Hop
	missing bool
}

func newFiles() *files {
	return &files{resolved: make(map[string]resolution, 512), read: map[string]content{}}
}

// Resolve implements policy.Files.
func (f *files) Resolve(path string) (string, []policy.Hop) {
	r := f.resolve(path)
	return r.path, r.hops
}

func (f *files) resolve(path string) resolution {
	if path = strings.TrimRight(path, "/"); path == "" {
		return resolution{path: "/"}
	}
	if known, ok := f.resolved[path]; ok {
		return known
	}
	dir, name := filepath.Split(path)
	parent := f.resolve(dir)
	r := resolution{path: filepath.Join(parent.path, name), missing: parent.missing}
	for _, hop := range parent.hops {
		r.hops = append(r.hops, policy.Hop{Link: hop.Link, Rest: hop.Rest + "/" + name})
	}
	if !r.missing {
		target, err := os.Readlink(r.path)
		r.missing = err != nil && !errors.Is(err, unix.EINVAL)
		if err == nil && f.follows != nil && !f.follows(r.path) {
			r.missing = true
		} else if err == nil {
			// A loop of links ends when it comes back here.
			f.resolved[path] = resolution{path: r.path, missing: true}
			if !filepath.IsAbs(target) {
				target = parent.path + "/" + target
			}
			end := f.resolve(target)
			r = resolution{end.path, append(append(r.hops, policy.Hop{Link: r.path}), end.hops...), end.missing}
		}
	}
	f.resolved[path] = r
	return r
}

// Read implements policy.Files, and notes the file for Watch.
func (f *files) Read(path string) ([]byte, error) {
	known, ok := f.read[path]
	if !ok {
		known = contentOf(path)
		f.read[path] = known
	}
	return known.data, known.err
}

// content is what reading a file gave.
type content struct {
	stamp stamp
	data  []byte
	err   error
}

func contentOf(path string) content {
	c := content{stamp: stampOf(path)}
	c.data, c.err = readRegular(path)
	return c
}

// readRegular reads a file, unless it is a pipe or device that could hold the
// launch up for ever.
func readRegular(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", path)
	}
	return readAll(file)
}

func readAll(file *os.File) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, policy.MaxFileSize+1))
	if len(data) > policy.MaxFileSize {
		return nil, fmt.Errorf("%s: larger than %d MiB; split it", file.Name(), policy.MaxFileSize>>20)
	}
	return data, err
}

// absent reports whether an error says that there is no such file.
func absent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// A stamp changes whenever a file does. That of a missing file is zero.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return stamp{}
	}
	return stamp{stat.Ino, stat.Size, stat.Ctim}
}
