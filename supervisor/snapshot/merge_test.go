package snapshot

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Every line is unlike the others, so that there is one way to read each change.
func TestMergeAgreesWithGit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := []string{"a\n", "b\r\n", "c\n", "d\n", "e\n", "f\n", "g"}
		edit := func(side string) string {
			var text strings.Builder
			for _, line := range base {
				switch rapid.IntRange(0, 14).Draw(t, side) {
				case 12:
					text.WriteString(side + line)
				case 13:
					text.WriteString(side + " before " + line[:1] + "\n" + line)
				case 14:
				default:
					text.WriteString(line)
				}
			}
			return text.String()
		}
		ours, theirs := edit("ours"), edit("theirs")
		git := exec.Command("sh", "-c", `printf %s "$1" >ours; printf %s "$2" >base; printf %s "$3" >theirs; git merge-file -p ours base theirs`, "sh", ours, strings.Join(base, ""), theirs)
		git.Dir = tempDir(t, "")
		want, err := git.Output()
		if got, clean := mergeLines(strings.Join(base, ""), ours, theirs); clean != (err == nil) || clean && got != string(want) {
			t.Fatalf("%q and %q give %q, %v; git gives %q, %v", ours, theirs, got, clean, want, err)
		}
	})
}
