package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Word is one word of a command, as far as it can be known before the line runs.
type Word struct {
	// Text has its quotes removed and its expansions left as written.
	Text string
	// Expands is set when the shell changes the word at run time: a variable,
	// a substitution, a glob, braces or a tilde.
	Expands bool
	// Splits is set when the word may become several words, or none.
	Splits bool
	// Known counts, for a word that expands, the leading bytes of Text that
	// every resulting word starts with.
	Known int
}

// Prefix returns the text that the word is certain to start with.
func (w Word) Prefix() string {
	if w.Expands {
		return w.Text[:w.Known]
	}
	return w.Text
}

// From returns the word without its first n bytes.
func (w Word) From(n int) Word {
	w.Text, w.Known = w.Text[n:], max(w.Known-n, 0)
	return w
}

// Literals returns the words of a real argv.
func Literals(argv []string) []Word {
	words := make([]Word, len(argv))
	for i, arg := range argv {
		words[i].Text = arg
	}
	return words
}

// Texts returns the text of each word, and whether all are literal.
func Texts(words []Word) (texts []string, literal bool) {
	texts, literal = make([]string, len(words)), true
	for i, w := range words {
		texts[i] = w.Text
		literal = literal && !w.Expands
	}
	return texts, literal
}

// Join returns the words joined by spaces, as eval and ssh join theirs.
func Join(words []Word) Word {
	texts, literal := Texts(words)
	return Word{Text: strings.Join(texts, " "), Expands: !literal}
}

// The bytes that a backslash escapes, in the places where it does not escape all.
const (
	escapedInQuotes   = "$`\\\""
	escapedInDocument = "$`\\"
)

// A wordBuilder removes the quotes from one word and notes what expands in it.
type wordBuilder struct {
	line   string
	values scope
	text   []byte
	word   Word
	// Where the first unquoted [ and { stand in text, plus one.
	bracket, brace int
	// list is set once braces hold a comma or a range; {} and @{u} are plain text.
	list bool
}

func wordOf(line string, w *syntax.Word, values scope) Word {
	if lit := w.Lit(); lit != "" && !strings.ContainsAny(lit, `\*?[{~`) {
		return Word{Text: lit}
	}
	b := wordBuilder{line: line, values: values}
	for _, part := range w.Parts {
		b.part(part)
	}
	return b.done()
}

// documentOf returns the body of a here-document.
func documentOf(line string, r *syntax.Redirect) Word {
	if r.Hdoc == nil {
		return Word{}
	}
	if quotedDelimiter(r) {
		return Word{Text: r.Hdoc.Lit()}
	}
	b := wordBuilder{line: line}
	b.quoted(r.Hdoc.Parts, escapedInDocument)
	return b.done()
}

func (b *wordBuilder) done() Word {
	b.word.Text = string(b.text)
	return b.word
}

func (b *wordBuilder) expandsFrom(at int, splits bool) {
	if !b.word.Expands || at < b.word.Known {
		b.word.Known = at
	}
	b.word.Expands = true
	b.word.Splits = b.word.Splits || splits
}

func (b *wordBuilder) part(part syntax.WordPart) {
	switch part := part.(type) {
	case *syntax.Lit:
		b.unquoted(part.Value)
	case *syntax.SglQuoted:
		if part.Dollar {
			b.ansi(part.Value)
		} else {
			b.text = append(b.text, part.Value...)
		}
	case *syntax.DblQuoted:
		b.quoted(part.Parts, escapedInQuotes)
	case *syntax.ProcSubst:
		b.text = append(b.text, "/dev/fd/"...)
		b.expandsFrom(len(b.text), false)
	default:
		if b.substitute(part) {
			return
		}
		// Field splitting can start a new word with anything.
		b.expandsFrom(0, true)
		b.text = append(b.text, source(b.line, part)...)
	}
}

// substitute writes the value of a variable, if that is known.
func (b *wordBuilder) substitute(part syntax.WordPart) bool {
	value, known := b.values[plainVariable(b.line, part)]
	b.text = append(b.text, value...)
	return known
}

func (b *wordBuilder) unquoted(s string) {
	for i := 0; i < len(s); i++ {
		at := len(b.text)
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
		case c == '*' || c == '?':
			b.expandsFrom(at, true)
		case c == '~' && at == 0:
			b.expandsFrom(1, false)
		case c == '[' && b.bracket == 0:
			b.bracket = at + 1
		case c == ']' && b.bracket > 0:
			b.expandsFrom(b.bracket-1, true)
		case c == '{' && b.brace == 0:
			b.brace = at + 1
		case b.brace > 0 && (c == ',' || strings.HasPrefix(s[i:], "..")):
			b.list = true
		case c == '}' && b.list:
			b.expandsFrom(b.brace-1, true)
		}
		b.text = append(b.text, s[i])
	}
}

func (b *wordBuilder) quoted(parts []syntax.WordPart, escaped string) {
	for _, part := range parts {
		if b.substitute(part) {
			continue
		}
		lit, ok := part.(*syntax.Lit)
		if !ok {
			text := source(b.line, part)
			if _, param := part.(*syntax.ParamExp); param && strings.Contains(text, "@") {
				b.expandsFrom(0, true) // "$@" and "${a[@]}" split despite the quotes.
			}
			b.expandsFrom(len(b.text), false)
			b.text = append(b.text, text...)
			continue
		}
		for s, i := lit.Value, 0; i < len(s); i++ {
			if s[i] == '\\' && i+1 < len(s) && strings.IndexByte(escaped, s[i+1]) >= 0 {
				i++
			}
			b.text = append(b.text, s[i])
		}
	}
}

// ansi decodes $'…'. An escape that Go reads differently from bash leaves the rest unknown.
func (b *wordBuilder) ansi(s string) {
	for s != "" {
		if s[0] != '\\' {
			b.text, s = append(b.text, s[0]), s[1:]
			continue
		}
		r, multibyte, rest, err := strconv.UnquoteChar(s, '\'')
		if err != nil || multibyte || r == 0 {
			b.expandsFrom(len(b.text), false)
			b.text = append(b.text, s...)
			return
		}
		b.text, s = append(b.text, byte(r&0xff)), rest
	}
}

// source returns a node as it was written.
func source(line string, n syntax.Node) string {
	end := min(n.End().Offset(), uint(len(line)))
	return line[min(n.Pos().Offset(), end):end]
}
