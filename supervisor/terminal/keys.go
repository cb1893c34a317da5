package terminal

import "strings"

// A key is a character, or one of these.
const (
	// report is what the terminal sends by itself, or in reply to a query.
	report rune = -1 - iota
	mouse
	otherKey
	pasteStart
	pasteEnd
	up
	down
	pageUp
	pageDown
	home
	end

	ctrlC         rune = 0x03
	ctrlZ         rune = 0x1a
	ctrlBackslash rune = 0x1c
)

var (
	byFinal  = [...]rune{'A': up, 'B': down, 'H': home, 'F': end, 'C': otherKey, 'D': otherKey, 'P': otherKey, 'Q': otherKey, 'S': otherKey, 'Z': otherKey}
	byNumber = [...]rune{1: home, 4: end, 5: pageUp, 6: pageDown, 7: home, 8: end, 200: pasteStart, 201: pasteEnd}
)

func lookUp(table []rune, i int, otherwise rune) rune {
	if i < len(table) && table[i] != 0 {
		return table[i]
	}
	return otherwise
}

// decode returns the key that an escape sequence stands for.
func decode(token []byte) rune {
	c, ok := parseControl(token)
	switch {
	case len(token) == 1:
		return esc
	case !ok && len(token) > 2 && strings.IndexByte("]PX^_", token[1]) >= 0:
		return report
	case !ok:
		return otherKey
	case c.kind == "<M", c.kind == "<m", c.kind == "M":
		return mouse
	case len(c.kind) != 1, c.number(1, 1) == 3: // 3 is the release of a key
		return report
	case c.kind == "u": // the kitty protocol
		return modified(c.number(0, 0), c.number(1, 0))
	case c.kind == "~" && c.number(0, 0) == 27: // modifyOtherKeys
		return modified(c.number(2, 0), c.number(1, 0))
	case c.kind == "~":
		return lookUp(byNumber[:], c.number(0, 0), otherKey)
	}
	return lookUp(byFinal[:], int(c.kind[0]), report)
}

func modified(code, modifiers int) rune {
	const ctrl, locks = 4, 64 | 128
	const firstModifierKey, lastModifierKey = 57441, 57454
	switch held := (max(modifiers, 1) - 1) &^ locks; {
	case code >= firstModifierKey && code <= lastModifierKey:
		return report
	case code <= 0 || code > '~':
		return otherKey
	case held == 0:
		return rune(code)
	case held == ctrl && code > '@':
		return rune(code & 0x1f)
	}
	return otherKey
}
