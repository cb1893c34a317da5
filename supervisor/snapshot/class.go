package snapshot

import (
	"io"
	"os"
	"path"
	"strings"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/sys/unix"
)

// Class says what a file is to the user. Lists have them in this order.
type Class string

// The classes.
const (
	User         Class = ""
	Ignored      Class = "ignored" // git ignores it, but nothing says that it can be made again
	Build        Class = "build"
	Git          Class = "git"
	Housekeeping Class = "housekeeping" // the agent's own
)

var classOrder = map[Class]int{User: 0, Ignored: 1, Build: 2, Git: 3, Housekeeping: 4}

// Tools fill these directories, whatever git says of them.
var toolDirs = []string{"node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}

// These are build output if git ignores them. An ignored file alone may be the only copy of data.
var (
	buildDirs = []string{
		"build", "build-*", "_build", "cmake-build-*", "bazel-*", "dist", "out", "target", "bin", "obj", "coverage", "*.egg-info",
		".venv", "venv", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".zig-cache", "zig-out",
	}
	buildFiles = []string{"*.[oad]", "*.so", "*.so.*", "*.obj", "*.exe", "*.class", "*.jar", "*.pyc", "*.wasm", "*.tsbuildinfo", "a.out"}
)

func matches(patterns []string, name string) bool {
	for _, pattern := range patterns {
		if ok, _ := path.Match(pattern, name); ok {
			return true
		}
	}
	return false
}

// classifier goes by the ignore files as they are now. It never runs git, which would run what
// the tree has put in the repository's settings.
type classifier struct {
	ignores map[string]*gitignore.Matcher
	dirs    map[[2]string]classed
}

// classed is a class, and the directory that holds nothing else.
type classed struct {
	class Class
	group string
}

// of returns the class of a real path, and the directory that a list folds it into.
func (c *classifier) of(workspace, name string, dir bool) (class Class, group string) {
	if name == "/" {
		return User, ""
	}
	key := [2]string{workspace, name}
	k, known := c.dirs[key]
	if known && dir {
		return k.class, k.group
	}
	k.class, k.group = c.of(workspace, path.Dir(name), true)
	base, own := path.Base(name), ""
	if dir {
		own = name
	}
	relative, inside := strings.CutPrefix(name, workspace+"/")
	inside = inside && workspace != ""
	switch {
	case k.class == Git && path.Base(path.Dir(name)) == "hooks" && !dir && path.Ext(base) != ".sample":
		k = classed{} // it will run
	case k.class == Git || k.class == Build:
	case dir && base == ".git":
		k = classed{Git, name}
	case dir && inside && matches(toolDirs, base):
		k = classed{Build, name}
	case k.class == User && (!inside || !c.ignored(workspace, relative, dir)):
	case dir && matches(buildDirs, base), !dir && matches(buildFiles, base):
		k = classed{Build, own}
	case k.class == User:
		k = classed{Ignored, own}
	}
	if dir {
		if c.dirs == nil {
			c.dirs = map[[2]string]classed{}
		}
		c.dirs[key] = k
		if inside && k.class == User {
			c.load(workspace, relative+"/.gitignore", relative)
		}
	}
	return k.class, k.group
}

func (c *classifier) ignored(workspace, relative string, dir bool) bool {
	if c.ignores[workspace] == nil {
		if c.ignores == nil {
			c.ignores = map[string]*gitignore.Matcher{}
		}
		c.ignores[workspace] = gitignore.New("")
		c.load(workspace, ".git/info/exclude", "")
		c.load(workspace, ".gitignore", "")
	}
	return c.ignores[workspace].MatchPath(relative, dir)
}

func (c *classifier) load(workspace, file, dir string) {
	_ = at(path.Join(workspace, file), func(f File) error {
		if s, _ := f.stat(); !s.is(unix.S_IFREG) {
			return nil
		}
		fd, err := f.open(unix.O_RDONLY)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), f.Path)
		defer file.Close()
		patterns, err := io.ReadAll(io.LimitReader(file, maxDiffed))
		c.ignores[workspace].AddPatterns(patterns, dir)
		return err
	})
}
