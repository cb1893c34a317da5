package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"guard/policy"
)

// findWorkspace returns the real path of the workspace, or "" if there is none.
// Preconditions: home is a real path.
func findWorkspace(named, home string) (string, error) {
	dir, err := filepath.Abs(named)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("find the workspace: %w", err)
	}
	if named != "" {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("--workspace %s is not a directory", named)
		}
		return dir, nil
	}
	if policy.Within(home, dir) {
		return "", nil
	}
	for top := dir; !policy.Within(home, top); top = filepath.Dir(top) {
		if isRepository(top+"/.git") || gitPointer(top) != "" {
			return top, nil
		}
	}
	return dir, nil
}

func isRepository(dir string) bool {
	_, err := os.Lstat(dir + "/HEAD")
	objects, _ := os.Stat(dir + "/objects")
	return err == nil && objects != nil && objects.IsDir()
}

// gitPointer returns the real path of what the .git file of a worktree or
// submodule names, or "".
func gitPointer(top string) string { return pointer(top+"/.git", "gitdir: ") }

// pointer returns the real path that follows a prefix on a line of a file.
func pointer(file, prefix string) string {
	data, _ := readRegular(file)
	for line := range strings.Lines(string(data)) {
		if target, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			if !filepath.IsAbs(target) {
				target = filepath.Dir(file) + "/" + target
			}
			target, _ = filepath.EvalSymlinks(target)
			return target
		}
	}
	return ""
}

// gitDirs returns the workspace's git directory, if it has one. An agent can
// write a .git file, so the repository that it names must point back.
func gitDirs(workspace string) (dirs []string, note string) {
	own := filepath.Join(workspace, ".git")
	info, err := os.Lstat(own)
	if err != nil || info.IsDir() {
		return []string{own}, ""
	}
	named := gitPointer(workspace)
	switch common := filepath.Dir(filepath.Dir(named)); {
	case named == "":
	case filepath.Base(filepath.Dir(named)) == "worktrees" && pointer(named+"/gitdir", "") == own && isRepository(common):
		return []string{common}, ""
	case pointer(named+"/config", "worktree = ") == workspace && isRepository(named):
		return []string{named}, ""
	}
	return nil, own + " leads to no repository that points back, so what it leads to is outside the workspace"
}
