// Package shell reads a shell line without running it: the simple commands in
// it, the files it redirects and the variables it sets. It knows nothing of
// risk, touches no file, and imports nothing else of guard.
package shell

import (
	"errors"
	"fmt"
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

// Parse reads a line as bash would.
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
	return r.script, nil
}

// A parser carries kilobytes of buffers, which would be most of the cost of a short line.
var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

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
	file, err := parser.Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, fmt.Errorf("the line does not parse: %w", err)
	}
	return file, nil
}
