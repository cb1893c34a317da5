package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/program"
)

const (
	// maxBound is the most files that one command may name.
	maxBound = 10_000
	// Past maxHashed bytes, files are bound by their size and time of change.
	maxHashed = 256 << 20
	maxListed = 8
)

// handlers do the same to a file whatever it holds, and change it by running.
var handlers = strings.Fields("rm rmdir mv unlink shred touch truncate tee ln mkdir chmod chown chgrp cd pushd echo printf test [")

// takesDirectories lists the programs that read a whole directory of manifests.
var takesDirectories = strings.Fields("kubectl oc helm kustomize flux")

// implied holds the files that a program reads without being told to.
var implied = map[string]string{
	"make": "GNUmakefile makefile Makefile", "just": "justfile Justfile", "npm": "package.json", "pnpm": "package.json", "yarn": "package.json",
	"terraform": "*.tf *.tfvars", "tofu": "*.tf *.tofu *.tfvars", "docker-compose": compose, "helmfile": "helmfile.yaml",
}

const compose = "compose*.y*ml docker-compose*.y*ml"

// sources returns the words of a command that may name a script or a manifest.
func sources(argv []string) (words []string) {
	name, args := baseName(argv[0]), argv[1:]
	switch {
	case slices.Contains(handlers, name):
		return nil
	case (name == "cp" || name == "install" || name == "sed" && !slices.Contains(args, "-f")) && len(args) > 0:
		args = args[:len(args)-1] // what it writes
	case slices.Contains(args, "compose"):
		words = strings.Fields(compose)
	}
	if strings.Contains(argv[0], "/") && !filepath.IsAbs(argv[0]) {
		words = append(words, argv[0])
	}
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		words = append(words, arg, value, strings.TrimPrefix(arg, "@"), strings.TrimPrefix(value, "@"), strings.TrimPrefix(arg, "file://"), strings.TrimPrefix(arg, "-f"))
	}
	slices.Sort(words)
	return slices.DeleteFunc(append(slices.Compact(words), strings.Fields(implied[name])...), func(word string) bool { return word == "" || len(word) >= unix.PathMax })
}

// sourcesOf returns the scripts and manifests that a command names, and each of its
// programs that the tree could have written.
func sourcesOf(rules *policy.Policy, prog *policy.Program, reading *program.Reading) fileSet {
	files := fileSet{}
	for _, p := range append([]*policy.Program{prog}, reading.Parts...) {
		for _, layer := range p.Layers() {
			if !rules.Trusts(layer) {
				files.add(layer.Path, false)
			}
		}
	}
	addWords := func(words []string, directories bool) {
		for _, word := range words {
			for _, path := range reading.Paths(word) {
				files.add(path, directories)
			}
		}
	}
	addWords(reading.Inputs, false)
	for _, argv := range reading.Commands {
		addWords(sources(argv), slices.Contains(takesDirectories, baseName(argv[0])) && slices.ContainsFunc(argv, applies))
	}
	return files
}

// bindFiles notes the contents of a command's sources.
func (c *Command) bindFiles(rules *policy.Policy, prog *policy.Program, reading *program.Reading) error {
	files := sourcesOf(rules, prog, reading)
	if len(files) > maxBound {
		return fmt.Errorf("it names over %d files, which is more than a grant can bind", maxBound)
	}
	if len(files) == 0 {
		return nil
	}
	sum, prints := sha256.New(), files.fingerprints()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if c.Outside && hasWriter(path) && rules.Writable(path) {
			return fmt.Errorf("%s is open for writing, and so could change as it runs", path)
		}
		fmt.Fprintf(sum, "%q %s\n", path, prints[path])
		if len(c.Files) < maxListed {
			c.Files = append(c.Files, audit.Text(path))
		}
	}
	if len(files) > maxListed {
		c.Files = append(c.Files, audit.Text(fmt.Sprintf("and %d more", len(files)-maxListed)))
	}
	c.FilesSHA256 = hex.EncodeToString(sum.Sum(nil))
	return nil
}

// applies reports whether a word makes a cluster's tool read manifests.
func applies(word string) bool {
	return slices.Contains([]string{"install", "upgrade", "build"}, word) ||
		slices.ContainsFunc([]string{"-f", "-k", "--filename", "--kustomize"}, func(flag string) bool { return strings.HasPrefix(word, flag) })
}

// fileSet holds the real paths of regular files.
type fileSet map[string]struct{}

func (s fileSet) add(path string, directory bool) {
	info, err := os.Stat(path)
	if err != nil || len(s) > maxBound {
		return
	}
	switch path = program.RealPath(path); {
	case policy.Within(path, "/proc"), policy.Within(path, "/sys"):
	case info.Mode().IsRegular():
		s[path] = struct{}{}
	case info.IsDir() && directory:
		_ = filepath.WalkDir(path, func(inside string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == ".git" || len(s) > maxBound {
				return fs.SkipDir
			}
			s.add(inside, false)
			return nil
		})
	}
}

func (s fileSet) fingerprints() map[string]string {
	prints, budget := make(map[string]string, len(s)), int64(maxHashed)
	for _, path := range slices.Sorted(maps.Keys(s)) {
		prints[path] = fingerprint(path, &budget)
	}
	return prints
}

// fingerprint changes whenever a file's content does.
func fingerprint(path string, budget *int64) string {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	if stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Size <= *budget {
		if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err == nil {
			defer file.Close()
			sum := sha256.New()
			if _, err := io.Copy(sum, io.LimitReader(file, stat.Size+1)); err == nil {
				*budget -= stat.Size
				return hex.EncodeToString(sum.Sum(nil))
			}
		}
	}
	return fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Ctim)
}

// hasWriter asks for a read lease, which the kernel grants only if there is none.
func hasWriter(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return err == unix.EAGAIN
}
