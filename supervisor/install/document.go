package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// document is JSON text that is edited in place, so that all else in it keeps
// its bytes.
type document struct {
	text string
	// newline and indent are the file's own. A file on one line has neither.
	newline, indent string
	// listed holds the members of each value that has been looked into since the last edit.
	listed map[span][]span
}

// address leads to a value, by keys and by indexes written as numbers.
type address []string

func (a address) to(steps ...string) address { return slices.Concat(a, steps) }
func (a address) parent() address            { return a[:len(a)-1] }
func (a address) String() string             { return strings.Join(a, ".") }

// span is where a value lies. A member of an object starts at its key.
type span struct {
	name              string
	start, value, end int
}

const (
	space = " \t\r\n"
	mark  = "\uFEFF"
)

func isBlank(text string) bool { return strings.Trim(text, space+mark) == "" }

// parse reads an object. A blank file counts as an empty one. An error starts
// with the line's number.
func parse(text string) (*document, error) {
	if isBlank(text) {
		text = "{}\n"
	}
	d := &document{text: text, newline: "\n", indent: "  "}
	body := strings.TrimPrefix(text, mark)
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(body), new(json.RawMessage))); bad {
		return nil, fmt.Errorf("%d: not valid JSON: %w", 1+strings.Count(body[:max(syntax.Offset-1, 0)], "\n"), syntax)
	}
	if err := d.expect(nil, '{'); err != nil {
		return nil, err
	}
	if strings.Contains(text, "\r\n") {
		d.newline = "\r\n"
	}
	if members := d.members(nil); len(members) > 0 {
		var ownLine bool
		if d.indent, ownLine = d.margin(members[len(members)-1].start); !ownLine {
			d.newline, d.indent = "", ""
		}
	}
	return d, nil
}

// margin returns the indentation of the line that holds an offset, and whether
// nothing else comes before the offset.
func (d *document) margin(offset int) (_ string, alone bool) {
	line := d.text[strings.LastIndexByte(d.text[:offset], '\n')+1 : offset]
	rest := strings.TrimLeft(line, " \t")
	return line[:len(line)-len(rest)], rest == ""
}

func (d *document) find(at address) (s span, found bool) {
	if len(at) == 0 {
		start := len(d.text) - len(strings.TrimLeft(d.text, space+mark))
		return span{"", start, start, len(strings.TrimRight(d.text, space))}, true
	}
	for _, member := range slices.Backward(d.members(at.parent())) { // as in JavaScript, the last one counts
		if member.name == at[len(at)-1] {
			return member, true
		}
	}
	return s, false
}

// members returns what an object or an array holds.
func (d *document) members(at address) (members []span) {
	s, found := d.find(at)
	if !found || d.text[s.value] != '{' && d.text[s.value] != '[' {
		return nil
	}
	if members, known := d.listed[s]; known {
		return members
	} else if d.listed == nil {
		d.listed = map[span][]span{}
	}
	skip := func(from int, these string) int { return len(d.text) - len(strings.TrimLeft(d.text[from:], these)) }
	for from := skip(s.value+1, space); from < s.end-1; {
		member := span{name: strconv.Itoa(len(members)), start: from, value: from, end: d.endOf(from)}
		if d.text[s.value] == '{' {
			_ = json.Unmarshal([]byte(d.text[from:member.end]), &member.name)
			member.value = skip(member.end, space+":")
			member.end = d.endOf(member.value)
		}
		members, from = append(members, member), skip(member.end, space+",")
	}
	d.listed[s] = members
	return members
}

// endOf returns where a member's key or value ends. It relies on the text being valid, and
// so is many times quicker than a decoder, which each edit would run over the whole file.
func (d *document) endOf(i int) int {
	if c := d.text[i]; c != '"' && c != '{' && c != '[' {
		return i + strings.IndexAny(d.text[i:], space+",]}")
	}
	for depth, quoted := 0, false; ; i++ {
		switch c := d.text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		if depth == 0 && !quoted {
			return i + 1
		}
	}
}

// raw returns the text of a value, or "" if there is none.
func (d *document) raw(at address) string {
	s, _ := d.find(at)
	return d.text[s.value:s.end]
}

// read returns a value, or as much of it as fits T.
func read[T any](d *document, at address) (value T) {
	_ = json.Unmarshal([]byte(d.raw(at)), &value)
	return value
}

// expect returns an error if a value is there and does not open with a bracket.
func (d *document) expect(at address, bracket byte) error {
	s, found := d.find(at)
	if !found || d.text[s.value] == bracket {
		return nil
	}
	kind := "an object"
	if bracket == '[' {
		kind = "a list"
	}
	return fmt.Errorf("%d: %s must be %s", d.line(s), cmp.Or(at.String(), "the file"), kind)
}

func (d *document) line(s span) int { return 1 + strings.Count(d.text[:s.start], "\n") }

func encode[T any](value T) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // guard's own strings and structs
	return strings.TrimSpace(out.String())
}

// layOut writes compact JSON in the file's manner, to start on the line of an offset.
func (d *document) layOut(value string, offset int) string {
	if d.newline == "" {
		return value
	}
	var out bytes.Buffer
	margin, _ := d.margin(offset)
	_ = json.Indent(&out, []byte(value), margin, d.indent)
	return strings.ReplaceAll(out.String(), "\n", d.newline)
}

func (d *document) splice(from, to int, text string) {
	d.text, d.listed = d.text[:from]+text+d.text[to:], nil
}

// add appends compact JSON to an array or, under a key, to an object.
func (d *document) add(at address, key, value string) {
	s, _ := d.find(at)
	if d.text[s.value] == '{' {
		colon := ": "
		if d.newline == "" {
			colon = ":"
		}
		key = encode(key) + colon
	}
	var offset int
	if members := d.members(at); len(members) == 0 {
		margin, _ := d.margin(s.start)
		if d.newline == "" {
			margin = ""
		}
		before := d.newline + margin + d.indent
		d.splice(s.value+1, s.end-1, before+d.newline+margin)
		offset = s.value + 1 + len(before)
	} else {
		last, before := members[len(members)-1], ","
		if margin, alone := d.margin(last.start); alone {
			before += d.newline + margin
		} else if d.newline != "" {
			before += " "
		}
		d.splice(last.end, last.end, before)
		offset = last.end + len(before)
	}
	d.splice(offset, offset, key+d.layOut(value, offset))
}

// set gives a member compact JSON as its value, unless it means that already.
// Preconditions: its parent exists.
func (d *document) set(at address, value string) {
	s, found := d.find(at)
	switch {
	case !found:
		d.add(at.parent(), at[len(at)-1], value)
	case encode(read[any](d, at)) != encode(read[any](&document{text: value}, nil)):
		d.splice(s.value, s.end, d.layOut(value, s.start))
	}
}

// ensure makes an object or an array, and the objects that lead to it.
func (d *document) ensure(at address, empty string) error {
	if len(at) == 0 {
		return nil
	}
	if err := d.ensure(at.parent(), "{}"); err != nil {
		return err
	}
	if d.raw(at) == "" {
		d.set(at, empty)
	}
	return d.expect(at, empty[0])
}

// remove takes out a member, with what add put around it.
func (d *document) remove(at address) {
	s, found := d.find(at)
	if !found {
		return
	}
	members := d.members(at.parent())
	switch i := slices.Index(members, s); {
	case i > 0:
		d.splice(members[i-1].end, s.end, "")
	case len(members) > 1:
		d.splice(s.start, members[1].start, "")
	default:
		parent, _ := d.find(at.parent())
		d.splice(parent.value+1, parent.end-1, "")
	}
}

// isEmpty reports whether an object or an array is there, and holds nothing.
func (d *document) isEmpty(at address) bool {
	text := d.raw(at)
	return text != "" && (text[0] == '{' || text[0] == '[') && isBlank(text[1:len(text)-1])
}
