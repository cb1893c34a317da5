package audit

import (
	"slices"
	"testing"
)

func TestWhyFindsRenamesAbove(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, Session{ID: "a"})
	must(t, err)
	for _, paths := range [][2]string{{"/w/src", "/w/old"}, {"/w/src/other", "/w/x"}, {"/w/src", ""}, {"/w/new", "/w/src"}} {
		must(t, w.Append(&Record{Event: Delete, Decision: Allow, Path: paths[0], Target: paths[1]}, Batched))
	}
	must(t, w.Close(0, Summary{}))
	var got []string
	for _, touch := range Why(Dir(dir), []Query{{Filter: Filter{Paths: []string{"/w/src/deep/f/**"}}}}, 0, func(err error) { t.Error(err) }).Touches {
		got = append(got, touch.Path+" "+touch.Target)
	}
	if !slices.Equal(got, []string{"/w/src /w/old", "/w/new /w/src"}) {
		t.Errorf("got %q", got)
	}
}
