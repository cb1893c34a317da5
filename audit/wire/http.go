package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"
)

// HTTP names a web server and the credentials for it. In settings, a URL alone
// may stand for it.
type HTTP struct {
	URL     string `yaml:"url"`
	URLFile File   `yaml:"url_file"`
	// AuthorizationFile holds the whole value of that header, for any scheme.
	AuthorizationFile File   `yaml:"authorization_file"`
	User              string `yaml:"user"`
	PasswordFile      File   `yaml:"password_file"`
	TLS               `yaml:",inline"`
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *HTTP) UnmarshalText(text []byte) error {
	*h = HTTP{URL: string(text)}
	return nil
}

// Check finds the mistakes that show without reading a file.
func (h *HTTP) Check() error {
	switch {
	case (h.URL == "") == (h.URLFile == ""):
		return errors.New("give either url or url_file")
	case (h.User == "") != (h.PasswordFile == ""):
		return errors.New("user and password_file go together; give both")
	case h.User != "" && h.AuthorizationFile != "":
		return errors.New("give either user or authorization_file")
	case h.URL == "":
		return h.check("https")
	}
	_, err := h.parse(h.URL)
	return err
}

func (h *HTTP) parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the URL is not of the form https://host/path")
	}
	return u, h.check(u.Scheme)
}

// Files returns the files that h names.
func (h *HTTP) Files() Files {
	files := h.TLS.Files()
	files.Secret = append(files.Secret, named(h.URLFile, h.AuthorizationFile, h.PasswordFile)...)
	return files
}

// Client talks to one server. Of its URL, errors hold the host at most. It is
// safe for concurrent use.
type Client struct {
	url           *url.URL
	authorization string
	http          http.Client
}

// Client reads h's files. It makes no connection.
func (h *HTTP) Client() (*Client, error) {
	c, text := &Client{}, h.URL
	var err error
	if h.URLFile != "" {
		if text, err = h.URLFile.secret(); err != nil {
			return nil, err
		}
	}
	if c.url, err = h.parse(text); err != nil {
		return nil, err
	}
	switch {
	case h.AuthorizationFile != "":
		c.authorization, err = h.AuthorizationFile.secret()
	case h.User != "":
		var password string
		password, err = h.PasswordFile.secret()
		c.url.User = url.UserPassword(h.User, password)
	}
	if err != nil {
		return nil, err
	}
	config, err := h.config()
	if err != nil {
		return nil, err
	}
	c.http.CheckRedirect = follow
	c.http.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 4}
	return c, nil
}

// follow lets only a download be redirected. A POST would turn into a GET whose
// success said nothing.
func follow(next *http.Request, via []*http.Request) error {
	const most = 5
	if via[0].Method != http.MethodGet || next.URL.Scheme != "https" || len(via) > most {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer")
	return nil
}

// Host returns the server's name or address.
func (c *Client) Host() string { return c.url.Hostname() }

// Secure reports whether the URL is https.
func (c *Client) Secure() bool { return c.url.Scheme == "https" }

// Request is what is sent. Its Path and Query are added to the URL's.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         []byte
}

// Do makes a request, for as long as ctx lasts. Any status is a response, whose
// body the caller closes.
func (c *Client) Do(ctx context.Context, r Request) (*http.Response, error) {
	target := *c.url
	if r.Path != "" {
		target = *target.JoinPath(r.Path)
	}
	if r.Query != nil {
		query := target.Query()
		maps.Copy(query, r.Query)
		target.RawQuery = query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, target.String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("User-Agent", "guard")
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	maps.Copy(request.Header, r.Header)
	response, err := c.http.Do(request)
	return response, withoutURL(err)
}

// Close ends the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func withoutURL(err error) error {
	if named, ok := errors.AsType[*url.Error](err); ok {
		return named.Err
	}
	return err
}

// StatusError is an unwanted status. It has none of the server's own words,
// which may repeat the URL.
type StatusError int

func (e StatusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e)))
}

// Passing reports whether the same request may succeed later.
func (e StatusError) Passing() bool {
	return e >= 500 || e == http.StatusTooManyRequests || e == http.StatusRequestTimeout
}
