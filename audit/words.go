package audit

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// What follows puts a record in words, the same for a terminal, a page and a
// message. The words hold the tree's own bytes, and are not yet Printable.

// Verdict is one word for what was decided, or none if nothing was.
func (r *Record) Verdict() string {
	switch r.Decision {
	case Allow:
		return "allowed"
	case Deny:
		return "denied"
	case Ask:
		return string(cmp.Or(r.Outcome, Refused))
	}
	return string(r.Decision)
}

// Object is what an operation touched, or what another event is about.
func (r *Record) Object() string {
	text := cmp.Or(r.Path, r.Endpoint(), r.Target, r.Syscall)
	switch {
	case r.Subject != "":
		return r.Subject
	case r.Path == "":
	case r.Event == Syscall:
		text = r.Syscall + " " + text
	case r.Target != "":
		text += " [" + strings.TrimSpace(r.Syscall+" "+r.Target) + "]"
	}
	return text
}

// What is the command of an entry that has one for its object, or else Object.
func (e *Entry) What() string {
	switch {
	case e.Event == SessionStart:
		return Quote(e.Session.Argv)
	case e.Event == Exec, e.Program != nil && e.Subject == "":
		return e.Process.Command()
	}
	return e.Object()
}

// Tags says who approved an entry, the ids that lead on from it, and its caveats.
func (e *Entry) Tags() (words []string) {
	for _, tag := range [...][2]string{{"by ", e.Approver}, {"request ", e.RequestID}, {"grant ", e.GrantID}, {"snapshot ", e.SnapshotID}} {
		if tag[1] != "" {
			words = append(words, tag[0]+tag[1])
		}
	}
	if e.Tool != "" || e.ToolCallID != "" {
		words = append(words, strings.TrimSpace(cmp.Or(e.Tool, "tool")+" call "+e.ToolCallID))
	}
	if e.Program != nil {
		words = append(words, e.Program.Caveats()...)
	}
	return words
}

// Caveats says in what ways guard saw less of a program than it does of others.
func (p *Program) Caveats() (words []string) {
	if p.Unverified {
		words = append(words, "unverified")
	}
	if p.Outside {
		words = append(words, "outside")
	}
	return words
}

// Shorten cuts text to about so many bytes, and says how many more it had.
func Shorten(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	kept := prefix(text, longest)
	return kept + "… (" + strconv.Itoa(len(text)-len(kept)) + " more bytes)"
}

// Clip is Shorten without the count.
func Clip(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return prefix(text, longest) + "…"
}

// prefix splits no character.
func prefix(text string, size int) string {
	for i := 1; i < utf8.UTFMax && size > 0 && !utf8.RuneStart(text[size]); i++ {
		size--
	}
	return text[:size]
}
