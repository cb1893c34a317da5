package central

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"guard/audit/wire"
	"guard/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testKey(n byte) (ed25519.PrivateKey, Keys) {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{n}, ed25519.SeedSize))
	return key, Keys{key.Public().(ed25519.PublicKey)}
}

func signed(serial uint64) []byte {
	key, _ := testKey(1)
	return must(Sign("p", fmt.Appendf(nil, "\uFEFFversion: v%d\r\n", serial), serial, key))
}

func FuzzOpen(f *testing.F) {
	_, keys := testKey(1)
	good := signed(7)
	f.Add(good)
	f.Add(bytes.Replace(good, []byte("\n"), []byte("\r\n"), 1))
	f.Add(append(slices.Clone(good), '\n'))
	for i := range good {
		f.Add(slices.Concat(good[:i], []byte{good[i] ^ 1}, good[i+1:]))
		f.Add(good[:i])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := keys.Open("p", data); (err == nil) != bytes.Equal(data, good) || err == nil && (got.Serial != 7 || got.Version != "v7") {
			t.Errorf("%q: got %v, %v", data, got, err)
		}
	})
}

func TestStore(t *testing.T) {
	key, keys := testKey(1)
	otherKey, otherKeys := testKey(2)
	const body = serialMark + "99\nfuture: key\n"
	unreadable := fmt.Appendf(nil, "%s%s\n%s", opening, base64.StdEncoding.EncodeToString(ed25519.Sign(key, []byte(opening+body))), body)
	dir := filepath.Join(t.TempDir(), "guard/policy")
	var storing sync.WaitGroup
	for serial := range uint64(8) {
		storing.Go(func() { _, _ = store(dir, signed(8-serial), keys) })
	}
	storing.Wait()
	for want, data := range map[string][]byte{
		"7 is not above 8": signed(7),
		"8 is not above 8": must(Sign("p", []byte("rules: []"), 8, key)),
		"upgrade guard":    bytes.Replace(signed(9), []byte("format 1"), []byte("format 2"), 1),
		"unknown key":      unreadable,
		"not signed":       nil,
	} {
		if _, err := store(dir, data, keys); !errors.As(err, new(RefusedError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if held := must(os.ReadFile(Stored(dir))); !bytes.Equal(held, signed(8)) {
		t.Errorf("holds %s", held)
	}
	rotated := must(Sign("p", signed(8), 1, otherKey))
	if _, err := store(dir, rotated, append(keys, otherKeys...)); err == nil {
		t.Error("a second key reset the serial")
	}
	if got, err := store(dir, rotated, otherKeys); err != nil || got.Version != "v8" || bytes.Count(rotated, []byte(magic)) != 1 {
		t.Errorf("with the first key withdrawn: %v, %v", got, err)
	}
}

func TestPoll(t *testing.T) {
	for _, validator := range []string{"ETag", "Last-Modified"} {
		t.Run(validator, func(t *testing.T) {
			var served atomic.Pointer[[]byte]
			var unchanged, requests atomic.Int32
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				data, date := *served.Load(), time.Unix(1e9, 0) // which never moves, as after a careless copy
				if data == nil {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				if validator == "ETag" {
					w.Header().Set("ETag", fmt.Sprintf(`"%d-%d"`, Serial(data), len(data)))
				}
				if r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") != "" {
					unchanged.Add(1)
				}
				http.ServeContent(w, r, "", date, bytes.NewReader(data))
			}))
			defer server.Close()
			dir := t.TempDir()
			must(0, os.WriteFile(dir+"/ca", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
			_, keys := testKey(1)
			settings := &Settings{wire.HTTP{URL: server.URL, TLS: wire.TLS{CAFile: wire.File(dir + "/ca")}}, keys, wire.Duration(time.Millisecond)}
			reports := make(chan string, 100)
			ctx, stop := context.WithCancel(t.Context())
			var polling sync.WaitGroup
			defer polling.Wait()
			defer stop()
			for i, step := range []struct {
				serve []byte
				want  string
			}{
				{signed(1), "serial 1"}, {signed(2), "serial 2"}, {nil, "502"}, {signed(2), " <nil> false"},
				{signed(1), "not above 2, which is in force; sign it again to go back to it true"},
				{[]byte("a"), "not signed"}, {[]byte("b"), "not signed"},
				{make([]byte, policy.MaxFileSize+1), "larger than 8 MiB true"}, {signed(3), "serial 3"},
			} {
				if served.Store(&step.serve); i == 0 {
					polling.Go(func() {
						Poll(ctx, settings, dir, func(changed *Signed, err error) {
							record, ok := Record(changed, err)
							reports <- fmt.Sprint(record.Subject, " ", err, " ", ok)
						})
					})
				}
				if got := <-reports; !strings.Contains(got, step.want) {
					t.Fatalf("got %q, want %q", got, step.want)
				}
				for until := requests.Load() + 2; requests.Load() < until; { // which must report nothing
					time.Sleep(time.Millisecond)
				}
			}
			must(0, os.Remove(Stored(dir)))
			if got := <-reports; !strings.Contains(got, "serial 3") || unchanged.Load() == 0 {
				t.Errorf("got %q, after %d conditional requests", got, unchanged.Load())
			}
		})
	}
}
