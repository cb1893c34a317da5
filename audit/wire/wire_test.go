package wire

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, content string) File {
	path := filepath.Join(t.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return File(path)
}

func TestHTTP(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/s3cret/moved" {
			http.Redirect(w, r, "/new", http.StatusFound)
		}
		fmt.Fprint(w, r.URL, " ", r.Header.Get("Authorization"), r.Referer())
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	key := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))})))
	mutual, address := TLS{certificate, certificate, key}, file(t, "\uFEFF"+server.URL+"/s3cret?a=1\r\n\r\n")
	for _, c := range []struct {
		server  HTTP
		request Request
		want    string
	}{
		{HTTP{URLFile: address, TLS: mutual, User: "u", PasswordFile: file(t, "pw\n")}, Request{Path: "_bulk", Query: url.Values{"b": {"2"}}}, "200 /s3cret/_bulk?a=1&b=2 Basic dTpwdw=="},
		{HTTP{URLFile: address, TLS: mutual, AuthorizationFile: file(t, "ApiKey k")}, Request{}, "200 /s3cret?a=1 ApiKey k"},
		{HTTP{URLFile: address, TLS: mutual}, Request{Method: "GET", Path: "moved"}, "200 /new ."},
		{HTTP{URLFile: address, TLS: mutual}, Request{Method: "POST", Path: "moved"}, "302"},
		{HTTP{URLFile: address}, Request{}, "unknown authority"},
		{HTTP{URLFile: address, TLS: TLS{CAFile: key}}, Request{}, "holds no certificate"},
		{HTTP{URLFile: file(t, "s3cret")}, Request{}, "not of the form"},
		{HTTP{URLFile: file(t, "https://a/s3cret\nhttps://b")}, Request{}, "one line"},
		{HTTP{URLFile: "/dev/zero"}, Request{}, "not a regular file"},
	} {
		var response *http.Response
		client, err := c.server.Client()
		if err == nil {
			response, err = client.Do(t.Context(), c.request)
			defer client.Close()
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%d %s.", response.StatusCode, must(io.ReadAll(response.Body)))
		}
		if !strings.Contains(got, c.want) || err != nil && strings.Contains(got, "s3cret") {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestSyslogLosesNothingToARestart(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	w := must((&Syslog{Address: "tcp://" + listener.Addr().String(), Facility: "auth"}).Writer())
	defer w.Close()
	for range 2 {
		must(0, w.Write(t.Context(), Message{Time: time.Unix(1, 5e6), Severity: Warning, Hostname: "a b\n", Text: []byte("é\n.")}))
		conn := must(listener.Accept())
		want := fmt.Sprintf("<36>1 1970-01-01T00:00:01.005Z a_b_ guard %d - - é\n.", os.Getpid())
		want, lines := fmt.Sprint(len(want), " ", want), bufio.NewReader(conn)
		if got := must(lines.ReadString('\n')) + must(lines.ReadString('.')); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		must(0, conn.Close())
		<-w.ended
	}
	if err := w.Write(t.Context(), Message{Text: make([]byte, MaxText+1)}); err == nil {
		t.Error("sent what a server would cut")
	}
}
