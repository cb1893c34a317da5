package mcp

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestClippedKeepsBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c clipped
		var all strings.Builder
		for i, size := range rapid.SliceOfN(rapid.OneOf(rapid.IntRange(0, 3*edge), rapid.IntRange(edge-1, edge+1)), 0, 12).Draw(t, "sizes") {
			piece := strings.Repeat(string(rune('a'+i)), size)
			all.WriteString(piece)
			_, _ = c.Write([]byte(piece))
		}
		want := all.String()
		if cut := len(want) - 2*edge; cut > 0 {
			want = fmt.Sprintf("%s\n[guard: %d bytes cut]\n%s", want[:edge], cut, want[edge+cut:])
		}
		if c.String() != want || len(c.tail) > 2*edge {
			t.Fatalf("%d bytes came out wrong", all.Len())
		}
	})
}

func TestNewestStaysWithinItsRoom(t *testing.T) {
	long := strings.Repeat("x", maxList/2)
	for _, c := range []struct {
		items       []string
		limit, want int
	}{{nil, 5, 0}, {[]string{"a", "b"}, 2, 2}, {[]string{"a", "b", "c"}, 2, 2}, {[]string{"a", long, long, "b"}, 9, 2}} {
		kept, cut := newest(c.items, c.limit)
		if kept == nil || strings.Join(kept, "") != strings.Join(c.items[len(c.items)-c.want:], "") || cut != (c.want < len(c.items)) {
			t.Errorf("%d items, limit %d: kept %d, cut %v", len(c.items), c.limit, len(kept), cut)
		}
	}
}
