package terminal

import (
	"bytes"
	"fmt"
)

// What is written to take the terminal from the state that a screen has followed to another.

func (s *screen) repeat(first, last setting) string {
	return string(bytes.Join(s.set[first:last+1], nil))
}

// layout goes from plainLayout to the tree's. That may move the cursor.
func (s *screen) layout() (text string) {
	for _, mode := range []int{sideMargins, origin, autowrap} {
		if on := s.isSet(mode); on != onByDefault(mode) {
			text += setMode(mode, on)
		}
	}
	return text + s.repeat(region, inserting)
}

// modes puts the other private modes that the tree has changed to its value, or to the default.
func (s *screen) modes(trees bool) (text string) {
	for i, mode := range privateModes {
		if s.flipped[i] && (!trees || mode != origin && mode != sideMargins) {
			text += setMode(mode, onByDefault(mode) != trees)
		}
	}
	return text
}

func (s *screen) reset(first, last setting) (text string) {
	for which := first; which <= last; which++ {
		if len(s.set[which]) > 0 {
			text += defaults[which]
		}
	}
	return text
}

func popKitty(depth int) string {
	if depth == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[<%du", depth)
}

// undo returns what puts the terminal as the tree found it.
func (s *screen) undo() (text string) {
	if s.onAlternate {
		text = popKitty(s.kitty[1]) + setMode(alternate, false)
	}
	return text + popKitty(s.kitty[0]) + s.modes(false) + s.reset(region, otherKeys)
}

// abandon is undo for a tree that may have stopped in mid-sequence.
func (s *screen) abandon() string {
	if s.state != inText {
		return breakOff + s.undo()
	}
	return s.undo()
}

// cover returns what gives guard a blank screen in a known state. What could hide
// a question is reset whatever guard believes, since a terminal may read a
// malformed sequence differently.
func (s *screen) cover() string {
	text := breakOff + setMode(synchronized, false)
	if !s.onAlternate {
		text += setMode(alternate, true)
	}
	return text + s.modes(false) + s.reset(link, colours) + plainLayout + plainPen + clearAll
}

// undoCover is undo for a covered screen.
func (s *screen) undoCover() string {
	text := plainPen + setMode(showCursor, true) + setMode(bracketedPaste, false)
	if !s.onAlternate {
		text += setMode(alternate, false)
	}
	return text + s.undo()
}

// uncover returns what puts the tree's display back, and whether that is all of it.
func (s *screen) uncover() (text string, whole bool) {
	text = plainPen + setMode(showCursor, true) + setMode(bracketedPaste, false)
	switch {
	case !s.onAlternate:
		text += s.layout() + setMode(alternate, false)
	case s.lost:
		text += clearAll + s.layout()
	default:
		text += setMode(synchronized, true) + clearAll
		if s.drifted {
			text += setMode(alternate, false) + setMode(alternate, true)
		}
		text += string(s.journal) + breakOff + setMode(synchronized, false)
	}
	text += plainPen + s.repeat(pen, colours) + s.modes(true)
	if s.changed, s.skipping = true, s.overlong(); !s.skipping {
		text += string(s.tail) + string(s.partial)
	}
	return text, !s.onAlternate || !s.lost
}

// plainKeys makes keys arrive as a program that knows no protocol expects them.
func (s *screen) plainKeys() string {
	if s.kitty == [2]int{} {
		return s.reset(keypad, otherKeys)
	}
	return s.reset(keypad, otherKeys) + "\x1b[>0u"
}

// treesKeys undoes plainKeys.
func (s *screen) treesKeys() string {
	return popKitty(min(s.kitty[0]+s.kitty[1], 1)) + s.repeat(keypad, otherKeys)
}
