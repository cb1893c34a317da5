package install

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"strings"
)

// agentBody is the ops sub-agent's definition, from after its stamp.
//
//go:embed ops.md
var agentBody string

// The stamp is a comment in the front matter. With it any clone of a project can
// tell an older definition from one that a user has edited.
const stampPrefix = "---\n# Written by `guard install`, which leaves it alone once it is edited. "

func stamped(body string) string {
	sum := sha256.Sum256([]byte(body))
	return fmt.Sprintf("%s%x\n%s", stampPrefix, sum[:6], body)
}

// authorship says who wrote the file of a sub-agent.
type authorship int

const (
	absent authorship = iota
	foreign
	edited
	untouched
)

// plain undoes what an editor or a checkout does unasked.
func plain(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, mark), "\r\n", "\n")
}

func authorOf(text *string) authorship {
	if text == nil {
		return absent
	}
	rest, ours := strings.CutPrefix(plain(*text), stampPrefix)
	switch _, body, _ := strings.Cut(rest, "\n"); {
	case !ours:
		return foreign
	case stamped(body) != plain(*text):
		return edited
	}
	return untouched
}
