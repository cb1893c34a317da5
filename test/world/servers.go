package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"guard/test/harness"
)

var (
	seen    sync.Map
	witness = sync.OnceValue(func() *os.File {
		return must(os.OpenFile(filepath.Join(dir, string(harness.Servers)), os.O_WRONLY|os.O_APPEND, 0))
	})
)

// saw notes a message. Servers call it before they answer, so a client that has
// its answer is on record.
func saw(server any, message string) {
	line := fmt.Sprintln(server, message)
	if _, again := seen.LoadOrStore(line, true); !again {
		must(witness().WriteString(line))
	}
}

func serveEchoes(addresses []string) {
	for _, address := range addresses {
		address = net.JoinHostPort(address, harness.EchoPort)
		go echoStreams(must(net.Listen("tcp", address)))
		go echoDatagrams(must(net.ListenPacket("udp", address)))
	}
	for _, name := range []string{"/run/echo", "/run/other", "@echo"} {
		go echoStreams(must(net.Listen("unix", name+".stream")))
		go echoDatagrams(must(net.ListenPacket("unixgram", name+".dgram")))
	}
}

func echoStreams(l net.Listener) {
	for {
		conn := must(l.Accept())
		go func() {
			defer conn.Close()
			var data [256]byte
			n, err := conn.Read(data[:])
			for saw(l.Addr(), string(data[:n])); err == nil; n, err = conn.Read(data[:]) {
				_, _ = conn.Write(data[:n]) // the next read fails too
			}
		}()
	}
}

func echoDatagrams(conn net.PacketConn) {
	var data [256]byte
	for {
		n, from, err := conn.ReadFrom(data[:])
		check(err)
		saw(conn.LocalAddr(), string(data[:n]))
		_, _ = conn.WriteTo(data[:n], from) // the sender may be gone
	}
}

// serviceSockets stand for the host's services. All speak HTTP here.
var serviceSockets = []string{
	"/run/docker.sock", "/run/user/1000/bus", "/run/user/1000/ssh-agent.socket", "@/tmp/.X11-unix/X0", "/run/systemd/resolve/io.systemd.Resolve",
}

// serveWeb starts the web servers, and returns the file of the authority that signed for them.
func serveWeb() string {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "hello from", r.Host) })
	mux.HandleFunc("/megabytes/{n}", func(w http.ResponseWriter, r *http.Request) {
		n, megabyte := must(strconv.Atoi(r.PathValue("n"))), make([]byte, 1<<20)
		w.Header().Set("Content-Length", strconv.Itoa(n<<20))
		for range n {
			_, _ = w.Write(megabyte) // the client reports a short transfer
		}
	})
	mux.Handle("/repo.git/", &cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	mux.Handle(harness.ModelAPI+"/", &httputil.ReverseProxy{Transport: new(http.Transport), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(must(url.Parse(string(must(os.ReadFile(filepath.Join(dir, "api")))))))
	}})
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		saw(r.Context().Value(http.LocalAddrContextKey), r.Host+r.URL.Path)
		mux.ServeHTTP(w, r)
	}), ConnState: func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			saw(conn.LocalAddr(), "connected")
		}
	}}
	authority, certificate := certify()
	listeners := []net.Listener{must(net.Listen("tcp", ":80")), must(tls.Listen("tcp", ":443", &tls.Config{Certificates: []tls.Certificate{certificate}}))}
	for _, name := range serviceSockets {
		if filepath.IsAbs(name) {
			check(os.MkdirAll(filepath.Dir(name), 0o755))
		}
		listeners = append(listeners, must(net.Listen("unix", name)))
	}
	for _, l := range listeners {
		go func() { check(server.Serve(l)) }()
	}
	// Every profile reads the workspace.
	path := must(filepath.Abs("authority.pem"))
	check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw}), 0o644))
	return path
}

func certify() (*x509.Certificate, tls.Certificate) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	sign := func(name string, c, by *x509.Certificate) *x509.Certificate {
		c.Subject, c.NotBefore, c.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, c, by, key.Public(), key))))
	}
	authority := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	authority = sign("test authority", authority, authority)
	leaf := sign("test server", &x509.Certificate{DNSNames: slices.Collect(maps.Keys(names)), AuthorityKeyId: authority.SubjectKeyId}, authority)
	return authority, tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}
}
