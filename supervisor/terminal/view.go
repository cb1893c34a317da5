package terminal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// view lays a question out. If it does not fit, it opens as an overview, with
// the start and the end of each long row; scrolling shows all of it.
type view struct {
	Question
	style style

	// blocks has the lines of each row and then the diff, wrapped for columns.
	blocks  [][]line
	all     []line
	columns int
	// top is the first line shown, or overview. page is how many are.
	top, page int
	drawn     frame
}

const overview = -1

type line struct {
	label, text string
	tone        tone
}

// frame is a screenful.
type frame struct {
	size                unix.Winsize
	title, body, footer string
}

func newView(q Question, s style) view { return view{Question: q, style: s, top: overview} }

func (v *view) wrapTo(columns int) {
	if v.columns == columns {
		return
	}
	v.columns, v.blocks = columns, nil
	labels := 0
	for _, row := range v.Rows {
		labels = min(max(labels, measure(audit.Printable(row.Label))), columns/3)
	}
	for _, row := range v.Rows {
		label, t := " "+pad(clip(audit.Printable(row.Label), labels), labels)+"  ", plain
		if row.Warning {
			label, t = "!"+label[1:], alarm
		}
		var block []line
		for part := range strings.SplitAfterSeq(row.Text, "\n") {
			for _, text := range wrap(audit.Printable(part), columns-labels-4) {
				block, label = append(block, line{label, text, t}), strings.Repeat(" ", labels+3)
			}
		}
		v.blocks = append(v.blocks, block)
	}
	if v.Diff != "" {
		v.blocks = append(v.blocks, diffLines(v.Diff, columns))
	}
	v.all = slices.Concat(v.blocks...)
}

func diffLines(diff string, columns int) (lines []line) {
	for text := range strings.Lines(diff) {
		t := plain
		switch text[0] {
		case '+':
			t = added
		case '-':
			t = removed
		case '@':
			t = accent
		}
		text = audit.Printable(strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\t", "    "))
		for gutter := " | "; ; gutter = " : " { // a wrapped line must not pass for a new one
			head, rest := cut(text, columns-4)
			if lines, text = append(lines, line{gutter, head, t}), rest; rest == "" {
				break
			}
		}
	}
	return lines
}

// folded fits the blocks into height lines by leaving out the middle of the longest.
func (v *view) folded(height int) (lines []line, hidden int) {
	const least = 3 // the start, the mark and the end
	need := func(limit int) (n int) {
		for _, block := range v.blocks {
			n += min(len(block), limit)
		}
		return n
	}
	limit := max(height, least)
	for limit > least && need(limit) > height {
		limit--
	}
	shown := 0
	for _, block := range v.blocks {
		if len(block) > limit {
			head, tail := block[:limit/2], block[len(block)-(limit-1)/2:]
			mark := fmt.Sprintf("[%d more lines]", len(block)-len(head)-len(tail))
			// It stands where no text of the question can.
			block = slices.Concat(head, []line{{"", clip(mark, v.columns-1), notice}}, tail)
		}
		lines = append(lines, block...)
	}
	lines = lines[:min(len(lines), height)]
	for _, l := range lines {
		if l.label != "" {
			shown++
		}
	}
	return lines, len(v.all) - shown
}

// scroll reports whether key is one that moves the view.
func (v *view) scroll(key rune) bool {
	if len(v.all) <= v.page {
		return key <= up // a wheel sends these
	}
	switch key {
	case up:
		v.top--
	case down:
		v.top++
	case pageUp:
		v.top = max(v.top-v.page, min(v.top-1, 0))
	case pageDown, ' ':
		if v.top += v.page; v.top < v.page {
			v.top = 0
		}
	case home:
		v.top = 0
	case end:
		v.top = len(v.all)
	default:
		return false
	}
	v.top = max(v.top, overview)
	return true
}

// body returns at most height lines, of which the last says what is left out.
func (v *view) body(height int) []line {
	if v.page = height; len(v.all) <= height {
		return v.all
	}
	v.page = max(height-1, 0)
	v.top = min(v.top, len(v.all)-v.page)
	var lines []line
	var mark string
	if v.top == overview {
		var hidden int
		lines, hidden = v.folded(v.page)
		mark = fmt.Sprintf("%d lines hidden: Space shows all", hidden)
	} else {
		lines = v.all[v.top : v.top+v.page]
		mark = fmt.Sprintf("%d above, %d below: Up, Down, Space, End", v.top, len(v.all)-v.top-v.page)
	}
	return append(slices.Clip(lines), line{"", clip(mark, v.columns-1), heading})
}

// choices returns the lines of answers, with shorter labels if they would fill a small screen.
func (v *view) choices(picked rune, height int) (lines []string) {
	for room := v.columns - 6; ; room-- {
		lines = nil
		used := v.columns
		for _, c := range v.Choices {
			key, label, t := "["+audit.Printable(string(c.Key))+"]", " "+clip(audit.Printable(c.Label), room), strong
			if room <= 3 {
				label = ""
			}
			if c.Key == picked {
				t = chosen
			}
			needs := 1 + measure(key+label)
			if used += needs + 1; used >= v.columns {
				lines, used = append(lines, ""), needs
			} else {
				lines[len(lines)-1] += " "
			}
			lines[len(lines)-1] += " " + v.style.paint(t, key) + label
		}
		if len(lines) <= height || room <= 3 {
			return lines
		}
	}
}

func timeLeft(deadline, now time.Time) string {
	if deadline.IsZero() {
		return ""
	}
	seconds := int(max(deadline.Sub(now), 0).Round(time.Second).Seconds())
	return fmt.Sprintf(" %d:%02d left ", seconds/60, seconds%60)
}

// compose returns the lines of the screen.
func (d *dialog) compose(columns, rows int, now time.Time) (title string, body, footer []string) {
	d.wrapTo(columns)
	left := timeLeft(d.Deadline, now)
	room := columns - 1 - len(left)
	title = d.style.paint(heading, pad(clip(" guard: "+audit.Printable(d.Title), room), room)+left)

	footer = d.choices(d.chosen, max(rows/3, 1))
	if !d.armed {
		wait := " One moment..."
		if len(d.kept) > 0 {
			wait = " Stop typing to answer. Your keys are kept for the program."
		}
		footer = append([]string{d.style.paint(faint, clip(wait, columns-1))}, make([]string, max(len(footer)-1, 0))...)
	}
	var gap []string
	if rows > 12 {
		gap = []string{""}
	}
	for _, l := range d.body(max(rows-1-len(footer)-2*len(gap), 1)) {
		label := accent
		if l.tone == alarm {
			label = alarm
		}
		body = append(body, d.style.paint(label, l.label)+d.style.paint(l.tone, l.text))
	}
	return title, slices.Concat(gap, body, gap), footer
}

// draw returns what brings the screen up to date.
func (d *dialog) draw(size unix.Winsize, now time.Time) string {
	columns, rows := dimensions(size)
	title, body, footer := d.compose(columns, rows, now)
	last, next := d.drawn, frame{size, title, strings.Join(body, "\r\n"), strings.Join(footer, "\r\n")}
	if d.drawn = next; next == last {
		return ""
	}
	if d.style.dumb { // it can only print more
		text := ""
		if next.body != last.body {
			text = next.title + "\r\n" + next.body + "\r\n"
		}
		if d.armed && (text != "" || next.footer != last.footer) {
			text += next.footer + "\r\n"
		}
		return text
	}
	var text strings.Builder
	lines := slices.Concat([]string{title}, body, footer)
	for i, l := range lines[max(len(lines)-rows, 0):] {
		fmt.Fprintf(&text, "\x1b[%dH%s\x1b[K", i+1, l)
	}
	return text.String() + "\x1b[J"
}
