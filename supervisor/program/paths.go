package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/policy/tier"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// maxLinks is the kernel's limit on the links in one path.
const maxLinks = 40

// absolute does not clean the path, since a .. may follow a link.
func absolute(path, cwd string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return cwd + "/" + path
}

// RealPath resolves the links in an absolute path, which need not exist.
func RealPath(path string) string { return RealPlace(path + "/") }

// RealPlace is RealPath, but leaves a link at the end as it is.
func RealPlace(path string) string {
	place := "/"
	for names, hops := strings.Split(path, "/"), 0; len(names) > 0; {
		parent, name := place, names[0]
		place, names = filepath.Join(parent, name), names[1:]
		if name == "" || len(names) == 0 || hops == maxLinks {
			continue
		}
		if target, err := raw.At(place, raw.ReadLink); err == nil {
			if place = parent; filepath.IsAbs(target) {
				place = "/"
			}
			names, hops = append(strings.Split(target, "/"), names...), hops+1
		}
	}
	return place
}

// links returns the symbolic links that lead from a called path to the real
// one. If they no longer do, it returns none.
func links(called, resolved string) (chain []string) {
	for path := called; path != "" && len(chain) < maxLinks; {
		// Most calls differ from the real path only in a directory, such as /bin.
		if path == resolved || len(chain) == 0 && filepath.Base(path) == filepath.Base(resolved) {
			return chain
		}
		if path = RealPlace(path); path == resolved {
			return chain
		}
		target, err := raw.At(path, raw.ReadLink)
		if err != nil {
			break
		}
		chain, path = append(chain, path), absolute(target, filepath.Dir(path))
	}
	return nil
}

// replaceable reports whether the user could change or replace a file.
func replaceable(path string) bool {
	uid := uint32(os.Geteuid())
	for first := true; ; first, path = false, filepath.Dir(path) {
		var stat unix.Stat_t
		if uid == 0 || unix.Lstat(path, &stat) != nil || stat.Uid == uid {
			return true
		}
		// In a sticky directory only an entry's owner can replace it.
		guarded := stat.Mode&unix.S_IFMT == unix.S_IFLNK || !first && stat.Mode&unix.S_ISVTX != 0
		if !guarded && unix.Access(path, unix.W_OK) == nil {
			return true
		}
		if path == "/" {
			return false
		}
	}
}

// Operands returns the real paths of the arguments that a program is known to
// take for paths, and of any other that names a file. A link counts as itself
// and as its target.
func Operands(prog *policy.Program) (paths []string) {
	layers := prog.Layers()
	argv, cwd := layers[len(layers)-1].Argv, prog.Cwd
	known := tier.Paths(argv)
	for _, arg := range argv[min(1, len(argv)):] {
		if _, err := raw.At(absolute(arg, cwd), resolve.StatAt); err == nil {
			known = append(known, arg)
		}
	}
	slices.Sort(known)
	for _, path := range slices.Compact(known) {
		path = absolute(path, cwd)
		paths = append(paths, slices.Compact([]string{RealPlace(path), RealPath(path)})...)
	}
	return paths
}
