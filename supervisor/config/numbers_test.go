package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

func settingsOf(t *testing.T, user, admin string) (Settings, error) {
	w := &world{TB: t, root: t.TempDir()}
	w.write(w.root+"/user/config.yaml", user)
	w.write(w.root+"/admin/config.yaml", admin)
	return readSettings(w.root+"/user", w.root+"/admin")
}

func TestAmbiguousNumbers(t *testing.T) {
	counts := []string{"snapshots:\n  keep: %s", "daemon:\n  rate: %s", "daemon:\n  connections: %s"}
	sizes := []string{"snapshots:\n  quota: %s", "log:\n  rotate_size: %s", "daemon:\n  quota: %s"}
	retentions := []string{"log:\n  keep: %s", "snapshots:\n  max_age: %s"}
	for _, c := range []struct {
		keys         []string
		values, want string
	}{
		{counts, "1.000 1,000 1.5 0100 089 0o10 0x10 0b1 1e3 1_000 -1 +1 .inf [1] 99999999999999999999", "is not a count"},
		{counts[:1], "14d 6mo forever", "write max_age: "},
		{sizes, "1.000GB 1,5GB 1,000MB 12.500MB", "a decimal mark or a thousands separator"},
		{sizes, "20 0100 1.5", "has no unit"},
		{sizes, "1e3 0x10 1_000 -1GB 0 9EiB", "is not a size"},
		{retentions, "6M 6m", "could mean 6 minutes or 6 months; write 6min or 6mo"},
		{retentions, "14 0 -1d", "is not a length of time"},
		{[]string{"log:\n  rotate_every: %s", "alerts:\n- {syslog: local, fold: %s}"}, "6M", "could mean 6 minutes or 6 months"},
	} {
		for _, key := range c.keys {
			for value := range strings.FieldsSeq(c.values) {
				text := fmt.Sprintf(key, value)
				if _, err := settingsOf(t, "", text); err == nil || !strings.Contains(err.Error(), "/config.yaml:2: ") || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%q\n got %v\nwant line 2 and %s", text, err, c.want)
				}
			}
		}
	}
}

func TestPlainNumbers(t *testing.T) {
	s, err := settingsOf(t, "log: {keep: 1y, rotate_every: 5m, rotate_size: 2000000}\nsnapshots: {quota: 1.5 GB}", "daemon: {rate: 1000, quota: 0.125GB}")
	if err != nil || time.Duration(s.Log.Keep) != 365*24*time.Hour || time.Duration(s.Log.RotateEvery) != 5*time.Minute ||
		s.Log.RotateSize != 2e6 || s.Snapshots.Quota != 1.5e9 || s.Daemon.Rate != 1000 || s.Daemon.Quota != 125e6 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestNoNumberIsLeftToYAML(t *testing.T) {
	var check func(key string, of reflect.Type)
	check = func(key string, of reflect.Type) {
		switch kind := of.Kind(); {
		case reflect.PointerTo(of).Implements(reflect.TypeFor[yaml.Unmarshaler]()):
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
			check(key, of.Elem())
		case kind == reflect.Struct:
			for field := range of.Fields() {
				if tag := field.Tag.Get("yaml"); field.IsExported() && tag != "-" {
					check(key+"."+field.Name, field.Type)
				}
			}
		case kind >= reflect.Int && kind <= reflect.Float64:
			t.Errorf("%s is a plain %s; make it a Count", key, of)
		}
	}
	check("Settings", reflect.TypeFor[Settings]())
}

func TestSnapshotRetention(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		user, admin string
		keep        int
		maxAge      time.Duration
	}{
		{"", "", 0, 14 * day},
		{"quota: 1GB", "keep: null", 0, 14 * day},
		{"keep: 200", "", 200, 0},
		{"keep: 0", "", 0, 0},
		{"", "keep: 5", 5, 0},
		{"keep: 7", "keep: null", 7, 0},
		{"max_age: 30 days", "", 0, 30 * day},
		{"max_age: forever", "", 0, 0},
		{"max_age: 2d", "keep: 5", 5, 2 * day},
		{"keep: 9, max_age: 2d", "max_age: forever", 9, 0},
	} {
		s, err := settingsOf(t, "snapshots: {"+c.user+"}", "snapshots: {"+c.admin+"}")
		if keep, maxAge := s.Snapshots.Retention(); err != nil || keep != c.keep || maxAge != c.maxAge {
			t.Errorf("%+v: got %d, %v, %v", c, keep, maxAge, err)
		}
	}
}
