package test

import (
	"strings"
	"testing"
)

func TestUsersTerminalIsOutOfReach(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy("{id: all, action: allow, match: {paths: /**}}")
		term := b.terminal()
		term.press("export users=$(tty) shell=$$; exec 7<>/dev/tty 8>&1\n")
		for _, way := range []string{"$users", "/proc/$shell/fd/0"} {
			term.launch(b.script("if : >" + way + "; then echo opened; fi; echo tried")...)
			said := term.expect("tried")
			if b.gated(result{stderr: said}, strings.Contains(said, "opened"), "guard-self"); b.mode == bare {
				return
			}
			term.expect(prompt)
		}
		term.launch(b.script(`stty rows 7; for way in 7 8; do stty size <&$way; done; stty size </dev/tty; kill -9 $PPID; echo tried`)...)
		said := term.expect("tried")
		if b.refusedBy(result{stderr: said}, "guard-self"); strings.Count(said, "7 120") != 3 {
			b.Error("a descriptor is not the tree's terminal")
		}
		term.expect(prompt)
		term.press("stty size\n")
		term.expect("40 120")
	})
}
