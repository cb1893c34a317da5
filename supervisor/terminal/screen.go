package terminal

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// DEC private modes.
const (
	origin         = 6
	autowrap       = 7
	showCursor     = 25
	sideMargins    = 69
	alternate      = 1049
	bracketedPaste = 2004
	synchronized   = 2026
)

// privateModes are those that are switched off for a question and at the end:
// cursor keys, reverse video, mouse, focus and other reports, and the above.
var privateModes = [...]int{
	synchronized, 1, 5, origin, autowrap, 9, showCursor, sideMargins,
	1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, bracketedPaste, 2031, 2048,
}

func onByDefault(mode int) bool { return mode == autowrap || mode == showCursor }

func setMode(mode int, on bool) string {
	if on {
		return "\x1b[?" + strconv.Itoa(mode) + "h"
	}
	return "\x1b[?" + strconv.Itoa(mode) + "l"
}

const (
	breakOff   = "\x18\x1b\\" // some terminals heed only the one, some only the other
	hideCursor = "\x1b[?25l"
	clearAll   = "\x1b[H\x1b[2J"
	plainPen   = "\x1b[m\x1b(B\x0f"
	// plainLayout moves the cursor.
	plainLayout = "\x1b[?69l\x1b[?6l\x1b[r\x1b[?7h\x1b[4l"

	// maxJournal is the most drawing on the alternate screen that can be replayed.
	maxJournal = 1 << 20
	// maxSetting bounds a setting that is made of many sequences.
	maxSetting = 16 << 10
)

// setting is a piece of state that is restored by repeating what set it.
type setting int

const (
	region setting = iota
	margins
	inserting
	pen
	charset0
	charset1
	shifted
	link
	colours
	cursorShape
	keypad
	otherKeys
	settings
)

var defaults = [settings]string{
	region: "\x1b7\x1b[r\x1b8", inserting: "\x1b[4l", pen: "\x1b[m", charset0: "\x1b(B", charset1: "\x1b)B", shifted: "\x0f",
	link: "\x1b]8;;\x1b\\", colours: "\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\", cursorShape: "\x1b[0 q", keypad: "\x1b>", otherKeys: "\x1b[>4m",
}

// screen follows the tree's output, to know what state the terminal is in.
//
// A question is drawn on the alternate screen, so the terminal itself keeps the
// main one. If the tree is on the alternate screen, all that it drew since it
// last cleared it is replayed afterwards.
type screen struct {
	scanner
	// tail is the start of a character. skipping: a sequence was cut, and its rest is dropped.
	tail     []byte
	skipping bool
	// changed: undo may have another result.
	changed bool

	flipped     [len(privateModes)]bool
	set         [settings][]byte
	onAlternate bool
	// kitty counts the keyboard flags pushed on the main and the alternate screen.
	kitty [2]int

	journal []byte
	lost    bool
	// adrift: the cursor is where the main screen had it. drifted: the journal relies on that.
	adrift, drifted bool
	// placed is the move that put the cursor where it is, if that is known.
	placed []byte
}

// follow notes output, and returns what of it is to be shown.
func (s *screen) follow(data []byte) []byte {
	for ; s.skipping && len(data) > 0; data = data[1:] {
		s.next(data[0], func([]byte) { s.skipping = false })
	}
	s.scan(data, s.note)
	return data
}

func (s *screen) note(token []byte) {
	if token[0] != esc {
		s.noteText(token)
		return
	}
	s.tail = s.tail[:0]
	if c, ok := parseControl(token); ok {
		s.noteControl(c, token)
		return
	}
	switch text := string(token[1:]); {
	case len(token) >= maxSequence:
		s.lost = true
	case text == "c":
		*s = screen{scanner: s.scanner, changed: true}
	case text == "=", text == ">":
		s.put(keypad, token, text == ">")
	case len(text) == 2 && text[0] == '(':
		s.put(charset0, token, text == "(B")
		s.record(token)
	case len(text) == 2 && text[0] == ')':
		s.put(charset1, token, text == ")B")
		s.record(token)
	case len(text) == 1 && strings.ContainsAny(text, "78DEM"), len(text) == 2 && text[0] == '#':
		s.placed = s.placed[:0]
		s.record(token)
	case strings.HasPrefix(text, "]"):
		s.noteCommand(text[1:], token)
	}
}

func (s *screen) noteText(text []byte) {
	s.placed = s.placed[:0]
	if out, in := bytes.LastIndexByte(text, 0x0e), bytes.LastIndexByte(text, 0x0f); out != in {
		s.put(shifted, []byte{0x0e}, in > out)
	}
	s.tail = append(s.tail, text[max(len(text)-utf8.UTFMax, 0):]...)
	start := len(s.tail) - 1
	for start > 0 && !utf8.RuneStart(s.tail[start]) {
		start--
	}
	if utf8.FullRune(s.tail[start:]) {
		start = len(s.tail)
	}
	s.tail = s.tail[:copy(s.tail, s.tail[start:])]
	if s.onAlternate {
		s.drifted = s.drifted || s.adrift
		const enquiry = 5
		s.record(slices.DeleteFunc(bytes.Clone(text), func(c byte) bool { return c == '\a' || c == enquiry }))
	}
}

// noteCommand takes an OSC string.
func (s *screen) noteCommand(text string, token []byte) {
	if !strings.HasSuffix(text, "\a") && !strings.HasSuffix(text, "\x1b\\") {
		return
	}
	switch text = strings.TrimRight(text, "\a\x1b\\"); field(text, ";", 0) {
	case "8":
		s.put(link, token, field(text, ";", 2) == "")
		s.record(token)
	case "4", "10", "11", "104", "110", "111":
		if !strings.Contains(text, "?") {
			s.add(colours, token)
		} else if strings.Count(text, ";") > 2 { // it may also set one, but repeating it would ask again
			s.add(colours, []byte(breakOff))
		}
	}
}

func (s *screen) noteControl(c control, token []byte) {
	switch c.kind {
	case "?h", "?l":
		for number := range strings.SplitSeq(c.parameters, ";") {
			mode, _ := strconv.Atoi(number)
			s.noteMode(mode, c.kind == "?h")
		}
		return
	case "m":
		if c.number(0, 0) == 0 {
			s.put(pen, token, strings.Trim(c.parameters, "0") == "")
		} else {
			s.add(pen, token)
		}
	case "r":
		s.put(region, token, c.parameters == "")
	case "s":
		s.put(margins, token, c.parameters == "")
	case "h", "l":
		if c.parameters != "4" {
			return
		}
		s.put(inserting, token, c.kind == "l")
	case "H", "f":
		s.placed, s.adrift = append(s.placed[:0], token...), false
	case "J":
		move, placed := parseControl(s.placed)
		home := placed && move.number(0, 0) <= 1 && move.number(1, 0) <= 1
		if c.number(0, 0) == 2 || c.number(0, 0) == 0 && home {
			s.restart()
		} else if c.number(0, 0) > 2 {
			return // it clears the history
		}
	case " q":
		s.put(cursorShape, token, c.number(0, 0) == 0)
		return
	case ">m":
		s.put(otherKeys, token, c.number(1, 0) == 0)
		return
	case ">u", "<u", "=u":
		s.noteKitty(c)
		return
	case "!p":
		for _, reset := range []setting{region, margins, inserting, pen, charset0, charset1, shifted, keypad} {
			s.put(reset, nil, true)
		}
	default:
		if len(c.kind) != 1 || !strings.ContainsAny(c.kind, "@ABCDEFGIKLMPSTXZ`abdeu") {
			return // a query must not be repeated
		}
		s.placed = s.placed[:0]
	}
	s.record(token)
}

func (s *screen) noteMode(mode int, on bool) {
	if mode == alternate || mode == 47 || mode == 1047 {
		if s.onAlternate != on {
			s.onAlternate, s.changed, s.placed = on, true, s.placed[:0]
			s.adrift = mode == alternate
			s.restart()
		}
	} else if i := slices.Index(privateModes[:], mode); i >= 0 {
		s.flipped[i], s.changed = on != onByDefault(mode), true
		if mode == origin || mode == autowrap || mode == sideMargins {
			s.record([]byte(setMode(mode, on)))
		}
	}
}

func (s *screen) noteKitty(c control) {
	depth := &s.kitty[0]
	if s.onAlternate {
		depth = &s.kitty[1]
	}
	switch c.kind {
	case ">u":
		*depth++
	case "<u":
		*depth = max(*depth-max(c.number(0, 0), 1), 0)
	case "=u":
		*depth = max(*depth, min(c.number(0, 0), 1)) // popping an empty stack clears the flags
	}
	s.changed = true
}

func (s *screen) isSet(mode int) bool {
	return s.flipped[slices.Index(privateModes[:], mode)] != onByDefault(mode)
}

func (s *screen) put(which setting, token []byte, isDefault bool) {
	s.changed = s.changed || isDefault != (len(s.set[which]) == 0)
	if s.set[which] = s.set[which][:0]; !isDefault {
		s.set[which] = append(s.set[which], token...)
	}
}

// add extends a setting. When that grows long, its older half has most likely been overridden.
func (s *screen) add(which setting, token []byte) {
	all := s.set[which]
	s.changed = s.changed || len(all) == 0
	if len(all) > maxSetting {
		introducer := token[:2]
		all = all[:copy(all, all[max(bytes.LastIndex(all[:len(all)/2], introducer), 0):])]
		if len(all) > maxSetting {
			all = all[:0]
		}
	}
	s.set[which] = append(all, token...)
}

func (s *screen) record(token []byte) {
	if s.lost = s.lost || len(s.journal) > maxJournal; s.onAlternate && !s.lost {
		s.journal = append(s.journal, token...)
	}
}

// restart begins the journal anew, on a blank screen.
func (s *screen) restart() {
	s.journal, s.lost, s.drifted = s.journal[:0], false, false
	if s.onAlternate {
		s.record([]byte(s.layout() + s.repeat(pen, link) + string(s.placed)))
	}
}
