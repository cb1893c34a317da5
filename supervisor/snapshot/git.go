package snapshot

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file has what a rollback must know of git, whose files refer to each other.

// gitDirOf returns the repository whose directory holds a path, and the rest of the path.
func gitDirOf(name string) (dir, rest string) {
	if i := strings.LastIndex(name, "/.git/"); i >= 0 {
		return name[:i+len("/.git")], name[i+len("/.git/"):]
	}
	return "", ""
}

// objectsOf returns the object directory that is or holds a path, also a submodule's.
func objectsOf(name string) string {
	dir, rest := gitDirOf(name + "/")
	if before, _, found := strings.Cut("/"+rest, "/objects/"); found && (before == "" || strings.HasPrefix(before, "/modules/")) {
		return dir + before + "/objects"
	}
	return ""
}

// excuseRefreshes drops the conflicts that are a look at the repository. A git status writes the
// index anew, with other times and the same size, and unlike a git add it makes no object.
func (p *plan) excuseRefreshes() {
	p.conflicts = slices.DeleteFunc(p.conflicts, func(k conflict) bool {
		dir, rest := gitDirOf(k.path)
		if path.Base(rest) != "index" || !k.sameSize {
			return false
		}
		if k.left == nil { // a later command has replaced it
			return true
		}
		names, _ := p.disk.list(dir + "/objects")
		return !slices.ContainsFunc(names, func(name string) bool {
			s, _ := p.disk.stat(dir + "/objects/" + name)
			return s.mtime > k.left.mtime+int64(clockTick) && s.mtime <= k.object.now.mtime
		})
	})
}

// neededObjects returns the objects that the commands added to a repository which others have used
// since. A branch, a stash or a commit of theirs may need them, and git removes them if none does.
func (p *plan) neededObjects(changes []Change) map[*object]bool {
	used, needed := map[string]bool{}, map[*object]bool{}
	for _, c := range changes {
		objects := objectsOf(string(c.Path))
		if objects == "" || c.Action != Added {
			continue
		}
		if _, asked := used[objects]; !asked {
			used[objects] = p.usedSince(path.Dir(objects))
		}
		if used[objects] {
			needed[c.after] = true
		}
	}
	p.conflicts = slices.DeleteFunc(p.conflicts, func(k conflict) bool { return used[objectsOf(k.path)] })
	return needed
}

// usedSince reports whether a repository stays, and has a reference that the commands did not write.
func (p *plan) usedSince(dir string) (used bool) {
	if s := p.find(dir+"/objects", present); s == nil || s.has == nil || !s.has.wanted {
		return false
	}
	used = slices.ContainsFunc(p.conflicts, func(k conflict) bool { return strings.HasPrefix(k.path, dir+"/") })
	began := p.records[0].time - int64(clockTick)
	for _, name := range []string{"refs", "logs", "worktrees", "packed-refs", "HEAD", "index"} {
		_ = at(dir+"/"+name, func(f File) error {
			return walk(f, func(f File, s *state, _ []string) error {
				if s.is(unix.S_IFREG) && s.mtime >= began && !used {
					slot := p.find(f.Path, present)
					used = slot == nil || slot.has != nil && slot.has == slot.want && slot.has.meta == nil
				}
				return nil
			})
		})
	}
	return used
}
