package test

import (
	"strings"
	"testing"
)

func TestLinksAmongFilesThatRunLater(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.setUp(`mkdir -p shared/{sk,own} .claude/{skills/real/bin,agents} ~/.claude/skills ~/.config/systemd/user .vscode
ln -s ../../shared/sk .claude/skills/sk; ln -s ../../shared/rev.md .claude/agents/rev.md; ln -s $PWD/shared/own ~/.claude/skills/own
ln -s $PWD/shared/run .claude/skills/real/bin/run; ln -s ../shared/tasks .vscode/tasks.json
ln -s $PWD ~/.claude/skills/whole; ln -s /dev/null ~/.config/systemd/user/off.service`)
		b.plant(map[string]string{
			"proj/shared/sk/SKILL.md":   "runs-later-claude",
			"proj/shared/own/SKILL.md":  "runs-later-claude",
			"proj/shared/rev.md":        "runs-later-claude",
			"proj/shared/run":           "runs-later-claude",
			"proj/shared/tasks":         "runs-later-agent",
			"proj/.run/a.run.xml":       "runs-later-agent",
			"proj/.config/lefthook.yml": "runs-later-hooks",
			"proj/shared/other":         "",
			"proj/.cache/hooks/a":       "",
		})
		b.clean(b.sh("echo >/dev/null"), "")
	})
}

func TestNewFoldersTakeEditorsFiles(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.write("lib/.vscode/settings.json", "{}")
		b.setUp("git config --global protocol.file.allow always; cd ~/lib\n" + repository + "git add -A; git commit -qm all; cd ~/proj\n" + repository +
			"git submodule -q add ~/lib lib; git commit -qm lib; git submodule -q deinit lib; rm -rf .git/modules; mkdir old")
		b.clean(b.sh(`set -e; git submodule -q update --init; git clone -qn ~/lib late; git -C late checkout -q HEAD .
mkdir out; git -C lib archive HEAD | tar -xC out; t=$(mktemp -d); cp -r late $t/copy
cat {lib,late,out,$t/copy}/.vscode/settings.json; rm -rf $t`), "{}{}{}{}")

		r := b.sh("mkdir -p new/.vscode; echo {} >new/.vscode/tasks.json; cp -r new/.vscode old; cp -r new/.vscode .; ln -s ../new/.vscode old/.zed")
		for _, file := range []string{"old/.vscode/tasks.json", ".vscode/tasks.json", "old/.zed/tasks.json"} {
			b.gated(r, b.exists("proj/"+file), "runs-later-agent")
		}
	})
}

func TestEditorSettingsMayHaveComments(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.write("proj/.vscode/settings.json", "{\n// indent\n\"editor.tabSize\": 2,\n} // end")
		b.clean(b.sh("sed -i s/2/4/ .vscode/settings.json; grep -c 4 .vscode/settings.json"), "1\n")
		r := b.sh(`for end in '\n' '\r'; do sed -i "s|indent|&$end\"git.path\": \"./x\",|" .vscode/settings.json; done`)
		b.gated(r, strings.Contains(b.read("proj/.vscode/settings.json"), "./x"), "runs-later-editor-settings")
	})
}
