package central

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"guard/audit"
	"guard/audit/wire"
	"guard/policy"
)

const (
	defaultInterval = 5 * time.Minute
	// firstRetry grows to the interval. A host that starts before its network
	// does should not wait that long.
	firstRetry = 5 * time.Second
	timeout    = time.Minute
	// Every so many polls are not conditional: a file that was copied with an
	// old date would otherwise never be seen.
	wholeEvery = 12
)

// Settings says where the fleet's policy comes from.
type Settings struct {
	Server   wire.HTTP     `yaml:",inline"`
	Keys     Keys          `yaml:"public_keys"`
	Interval wire.Duration `yaml:"interval"`
}

var errPlain = errors.New("the central policy's URL must begin with https://")

// UnmarshalYAML implements the form of yaml.Unmarshaler that stays strict about keys.
func (s *Settings) UnmarshalYAML(decode func(any) error) error {
	type settings Settings
	_, err := wire.Decode(decode, (*settings)(s), func() error {
		switch {
		case len(s.Keys) == 0:
			return errors.New("central_policy needs public_keys; `guard policy keygen` makes one")
		case strings.HasPrefix(strings.ToLower(s.Server.URL), "http:"):
			return errPlain
		}
		return s.Server.Check()
	})
	return err
}

// RefusedError says that the server sent a file that is not to be believed, as
// opposed to sending none.
type RefusedError struct{ error }

// Record returns what the log is told of a fetch: a change, or a refusal, which
// alerts. ok is false for any other result.
func Record(changed *Signed, err error) (r audit.Record, ok bool) {
	if errors.As(err, new(RefusedError)) {
		return audit.Record{Event: audit.Policy, Reason: err.Error()}, true
	}
	if changed == nil {
		return r, false
	}
	subject := fmt.Sprintf("central policy, serial %d", changed.Serial)
	return audit.Record{Event: audit.Policy, Subject: subject, PolicyVersion: changed.Version, PolicySHA256: changed.SHA256}, true
}

// Fetch gets the policy once. If it is good and new, it stores it in dir and
// returns it; if it is the stored one, it returns neither policy nor error.
func Fetch(ctx context.Context, s *Settings, dir string) (changed *Signed, err error) {
	return (&fetcher{settings: s, dir: dir}).fetch(ctx)
}

// Poll fetches at once and then at each interval, until ctx ends. It reports each
// change, each error that differs from the last, and with two nils, a recovery.
func Poll(ctx context.Context, s *Settings, dir string, report func(changed *Signed, err error)) {
	f := &fetcher{settings: s, dir: dir}
	interval := cmp.Or(time.Duration(s.Interval), defaultInterval)
	var trouble string
	for polls, retry := 1, firstRetry; ; polls++ {
		if polls%wholeEvery == 0 {
			f.unless = nil
		}
		changed, err := f.fetch(ctx)
		if ctx.Err() != nil && changed == nil {
			return
		}
		pause, last := interval, trouble
		switch {
		case err == nil:
			trouble, retry = "", firstRetry
		case errors.As(err, new(RefusedError)):
			trouble = err.Error() + f.refused
		default:
			trouble, pause, retry = err.Error(), min(retry, interval), min(2*retry, interval)
		}
		if changed != nil || trouble != last {
			report(changed, err)
		}
		// A fleet that starts together should not poll together.
		select {
		case <-time.After(pause - rand.N(pause/5+1)):
		case <-ctx.Done():
			return
		}
	}
}

type fetcher struct {
	settings *Settings
	dir      string
	// unless makes a request conditional. It holds while the stored file is stored.
	unless http.Header
	stored os.FileInfo
	// refused tells one refused file from another.
	refused string
}

func (f *fetcher) fetch(ctx context.Context) (*Signed, error) {
	if now, err := os.Stat(Stored(f.dir)); err != nil || f.stored == nil || !now.ModTime().Equal(f.stored.ModTime()) {
		f.unless = nil
	}
	data, header, err := f.download(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch the central policy: %w", err)
	}
	if header == nil {
		return nil, nil
	}
	f.unless = nil
	changed, err := store(f.dir, data, f.settings.Keys)
	if err != nil {
		f.refused = fmt.Sprint(sha256.Sum256(data))
		return changed, err
	}
	f.stored, _ = os.Stat(Stored(f.dir))
	if tag := header.Get("ETag"); tag != "" {
		f.unless = http.Header{"If-None-Match": {tag}}
	} else if date := header.Get("Last-Modified"); date != "" {
		f.unless = http.Header{"If-Modified-Since": {date}}
	}
	return changed, nil
}

// download returns no header if the file has not changed.
func (f *fetcher) download(ctx context.Context) ([]byte, http.Header, error) {
	// A new client each time takes up renewed certificates and credentials.
	client, err := f.settings.Server.Client()
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	if !client.Secure() {
		return nil, nil, errPlain
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := client.Do(ctx, wire.Request{Method: http.MethodGet, Header: f.unless})
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotModified && f.unless != nil:
		return nil, nil, nil
	case response.StatusCode != http.StatusOK:
		return nil, nil, wire.StatusError(response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, policy.MaxFileSize+1))
	if len(data) > policy.MaxFileSize {
		err = RefusedError{fmt.Errorf("it is larger than %d MiB", policy.MaxFileSize>>20)}
	}
	return data, response.Header, err
}
