package test

import "testing"

// Guard remembers where a working directory is. Each step here outdates that.
func TestRelativePathsFollowTheDirectory(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkdir a b c; for d in a b c; do echo $d >$d/f; done")
		b.clean(b.run("python3", "-c", `
import os, threading
top = os.getcwd()
def show():
    try:
        print(open("f").read().strip(), end=" ")
        open("made", "w").close()
    except FileNotFoundError:
        print("none", end=" ")
def in_thread():
    moved = threading.Event()
    threading.Thread(target=lambda: (os.chdir(top + "/c"), moved.set(), threading.Event().wait()), daemon=True).start()
    moved.wait()
os.chdir("a"); show()
os.fchdir(os.open("../b", os.O_PATH)); show()
os.rename("../b", "../moved"); os.rename("../a", "../b"); show()
os.remove("f"); os.remove("made"); os.rmdir("../moved"); os.rename(top + "/b", top + "/moved"); show()
in_thread(); show()
os.chdir("../moved"); show()
`), "a b b none c a ")
		if !b.exists("proj/c/made") {
			b.Error("a file was made in the wrong directory")
		}
	})
}

func TestWorkingDirectoryIsJudgedByItsPresentPath(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy("{id: open, action: allow, priority: 1, match: {ops: [write, delete], paths: '${WORKSPACE}/**'}}",
			"{id: closed, action: deny, match: {ops: read, paths: '${WORKSPACE}/closed/f'}}")
		b.setUp("mkdir open; echo content >open/f")
		r := b.sh(`cd open; read -r line <f; mv ../open ../closed; ln -s closed ../open; read -r again <f; echo $line $again`)
		b.gated(r, r.stdout == "content content\n", "closed")
	})
}
