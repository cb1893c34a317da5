package terminal

import (
	"slices"
	"time"
	"unicode"
)

const (
	// pause is how long the question must have been seen, with no key pressed,
	// before a key can answer it.
	pause = 700 * time.Millisecond
	// alone is how long no other key may follow an answer.
	alone = 300 * time.Millisecond
	// maxKept is how much input is kept for the program.
	maxKept = 1 << 20
)

// dialog tells an answer from all else that comes from a terminal.
type dialog struct {
	view
	scanner
	answer rune
	// kept is what was typed for the program. pastes: it wants them bracketed.
	kept   []byte
	pastes bool

	// quiet is when the pause began, and heard when the last byte came.
	quiet, heard   time.Time
	armed, pasting bool
	// chosen is an answer unless more keys follow. It arrived as spelled.
	chosen  rune
	spelled []byte
	// shifted: the next byte ends an SS3 key. skip counts the bytes left of a mouse report.
	shifted bool
	skip    int
}

func newDialog(q Question, s style) *dialog { return &dialog{view: newView(q, s)} }

// reset starts over, on a screen that the user has not seen yet.
func (d *dialog) reset(now time.Time) {
	d.drawn = frame{}
	d.disturb(now)
}

func (d *dialog) disturb(now time.Time) {
	d.kept = append(d.kept, d.spelled...)
	d.quiet, d.armed, d.chosen, d.spelled = now, false, 0, nil
}

func (d *dialog) keep(data []byte, now time.Time) {
	if d.disturb(now); len(d.kept) < maxKept {
		d.kept = append(d.kept, data...)
	}
}

// advance lets time pass. confirmed says that the terminal has shown the question.
func (d *dialog) advance(now time.Time, confirmed bool) {
	if now.Sub(d.heard) >= alone {
		// No more is coming: this was Escape itself, or Alt with a key.
		d.end(func(token []byte) {
			if len(token) == 1 {
				d.press(esc, token, true, d.heard)
			} else {
				d.keep(token, now)
			}
		})
		d.shifted, d.skip = false, 0
	}
	d.pasting = d.pasting && now.Sub(d.heard) < mute
	switch {
	case d.answer != 0:
	case !confirmed, d.pasting:
		d.quiet = now
	case d.chosen != 0 && now.Sub(d.quiet) >= alone:
		d.answer = d.chosen
	case now.Sub(d.quiet) >= pause:
		d.armed = true
	}
}

// input takes one read from the terminal, and returns what the program gets at once.
func (d *dialog) input(data []byte, now time.Time) (pass []byte) {
	d.heard = now
	first := true
	press := func(key rune, spelled []byte) {
		pass = append(pass, d.press(key, spelled, first, now)...)
		first = first && key == report
	}
	d.scan(data, func(token []byte) {
		switch {
		case string(token) == "\x1bO":
			d.shifted = true
		case string(token) == "\x1b[M":
			d.skip = 3
		case token[0] == esc && len(token) < maxSequence:
			press(decode(token), token)
		case token[0] != esc:
			for i, c := range token {
				switch {
				case d.skip > 0:
					d.skip--
				case d.shifted:
					d.shifted = false
					press(lookUp(byFinal[:], int(c), otherKey), []byte{esc, 'O', c})
				default:
					press(rune(c), token[i:i+1])
				}
			}
		}
	})
	return pass
}

// press takes a key. first says that no other came with it.
func (d *dialog) press(key rune, spelled []byte, first bool, now time.Time) (pass []byte) {
	choice := slices.IndexFunc(d.Choices, func(c Choice) bool { return c.Key == key || c.Key == unicode.ToLower(key) })
	switch {
	case key == pasteStart, key == pasteEnd:
		if d.pasting = key == pasteStart; !d.pastes {
			spelled = nil
		}
		d.disturb(now)
		d.kept = append(d.kept, spelled...)
	case d.pasting:
		d.keep(spelled, now)
	case key == report, key == ctrlZ:
		return spelled
	case key == mouse:
	case key == ctrlC, key == ctrlBackslash:
		d.answer, d.kept, d.spelled = d.No, nil, nil
		return spelled
	case d.chosen != 0 && first && (key == '\r' || key == '\n'): // a habit
	case d.armed && d.chosen == 0 && d.scroll(key):
	case d.armed && d.chosen == 0 && first && (choice >= 0 || key == esc):
		if d.chosen, d.spelled, d.quiet = d.No, slices.Clone(spelled), now; choice >= 0 {
			d.chosen = d.Choices[choice].Key
		}
	default:
		d.keep(spelled, now)
	}
	return nil
}
