// Package shell reads a shell line without running it: the simple commands in
// it, the files it redirects and the variables it sets. It knows nothing of
// risk, touches no file, and imports nothing else of guard.
package shell

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// MaxLine is the longest line that is read, in bytes: the kernel's limit for one argument.
	MaxLine = 128 << 10
	// MaxDepth is how deep substitutions, groups and compound commands may nest in a line.
	MaxDepth = 32
)

// The errors for a line that is past a limit.
var (
	ErrTooLong = errors.New("the line is longer than 128 KiB")
	ErrTooDeep = errors.New("the line is nested too deeply")
)

// A Script is all that a line does, whichever of its branches run.
type Script struct {
	Commands    []Command
	Redirects   []Redirect
	Assignments []Assignment
	// Opaque lists the constructs that can run something which the line does not show.
	Opaque []Opaque
	// Loops says that it has a loop or a function, and so may run a command again.
	Loops bool
}

// A Command is a simple command.
type Command struct {
	Source string
	// Words is never empty.
	Words []Word
	// Input is the text that the line feeds to the command, by a
	// here-document or a pipe from echo. Other input leaves it empty.
	Input Word
}

// A Redirect opens a file. Copying or closing a descriptor is not one.
type Redirect struct {
	Source string
	Path   Word
	Writes bool
}

// An Assignment sets a variable.
type Assignment struct {
	Source string
	// Word is NAME=value.
	Word Word
	// Exported is set when the line puts the variable in a program's environment.
	Exported bool
}

// An Opaque is a construct whose effect cannot be read from the line.
type Opaque struct {
	Source, Why string
}

// Parse reads a line as bash would. A variable that the line gives plain
// values, by one loop or one leading assignment, is replaced by each of them.
func Parse(line string) (Script, error) {
	file, err := parse(line)
	if err != nil {
		return Script{}, err
	}
	r := reader{line: line}
	syntax.Walk(file, r.visit)
	if r.tooDeep {
		return Script{}, ErrTooDeep
	}
	for _, s := range file.Stmts {
		r.bindLeading(s)
	}
	r.unroll()
	return r.script, nil
}

// A parser carries kilobytes of buffers, which would be most of the cost of a short line.
var parsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

func parse(line string) (*syntax.File, error) {
	if len(line) > MaxLine {
		return nil, ErrTooLong
	}
	// The parser drops NUL and takes CR for a space. Bash does neither, so
	// the two would disagree on where a comment or a continued line ends.
	if strings.ContainsAny(line, "\x00\r") {
		return nil, errors.New("the line holds a NUL or a carriage return")
	}
	parser, _ := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	file, err := parser.Parse(&depthGuard{rest: line}, "")
	if errors.Is(err, ErrTooDeep) {
		return nil, ErrTooDeep
	}
	if err != nil {
		return nil, fmt.Errorf("the line does not parse: %w", err)
	}
	return file, nil
}

// maxFrames is far more stack than the parser needs for MaxDepth levels.
const maxFrames = 64 * MaxDepth

// A depthGuard feeds a line to the parser, which recurses without limit: a line
// of nothing but "(" would take seconds and hundreds of megabytes of stack. The
// parser reads a kilobyte at a time, so a read is the place to stop it.
type depthGuard struct {
	rest  string
	begun bool
}

func (g *depthGuard) Read(p []byte) (int, error) {
	if g.rest == "" {
		return 0, io.EOF
	}
	if g.begun && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, ErrTooDeep
	}
	n := copy(p, g.rest)
	g.rest, g.begun = g.rest[n:], true
	return n, nil
}
