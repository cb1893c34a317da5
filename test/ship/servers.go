// Package ship runs the real servers that guard ships to, as an unprivileged user
// on a host of a test's own. The tests and the benchmarks share it. It may import
// harness.
package ship

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"guard/test/harness"
)

// Server is one server, which keeps its data in the home from one start to the next.
type Server struct {
	Name string
	// Destination is its entry under ship: in the settings.
	Destination string

	home    *harness.Home
	host    *harness.Host
	script  string
	curl    []string // ends with the server's URL
	ready   string   // a path that answers once it is
	count   func() (string, error)
	process *exec.Cmd
}

// install makes the programs appear in the host's /run/servers, since the user
// may have no way into the cache.
func install(host *harness.Host) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	script, err := exec.Command("go", "list", "-f", "{{.Dir}}/install", "guard/test/ship").Output()
	if err != nil {
		return fmt.Errorf("find the source: %w", err)
	}
	dir := filepath.Join(cache, "guard-test", "servers")
	if _, err := output(exec.Command(strings.TrimSpace(string(script)), dir)); err != nil { //nolint:gosec // the repository's own
		return err
	}
	_, err = output(host.Root("sh", "-ec", `mkdir -p /run/servers; mount --bind "$0" /run/servers`, dir))
	return err
}

func output(cmd *exec.Cmd) (string, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%.200q: %w\n%s%s", cmd.Args, err, &complaints, out)
	}
	return strings.TrimSpace(string(out)), nil
}

func (s *Server) prepare(files map[string]string) error {
	for name, text := range files {
		if err := s.home.Write(s.Name+"/"+name, strings.ReplaceAll(text, "~", s.home.Dir), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// OpenSearch returns a server that is not yet started. Settings are lines for its opensearch.yml.
func OpenSearch(home *harness.Home, host *harness.Host, settings ...string) (*Server, error) {
	const url = "http://127.0.0.1:9200"
	s := &Server{Name: "opensearch", Destination: "opensearch: " + url, home: home, host: host, curl: []string{url}, ready: "/_cluster/health?wait_for_status=yellow"}
	s.script = `
		[ -d home ] || { mkdir home; cd home; mkdir plugins logs tmp extensions; cp -R /run/servers/opensearch/libexec/opensearch/bin /run/servers/opensearch/libexec/opensearch/config .
			for dir in lib modules agent; do cp -Rs /run/servers/opensearch/libexec/opensearch/$dir .; done; cp ../opensearch.yml config; cd ..; }
		export OPENSEARCH_JAVA_HOME=/run/servers/opensearch/lib/jvm OPENSEARCH_TMPDIR=$PWD/home/tmp
		export OPENSEARCH_JAVA_OPTS="-Xms768m -Xmx768m -Djdk.net.hosts.file=$PWD/hosts"
		exec home/bin/opensearch`
	s.count = func() (string, error) {
		if _, err := s.Ask("POST", "/_refresh", ""); err != nil {
			return "", err
		}
		return s.Ask("GET", "/_cat/count/guard-log-*?h=count", "")
	}
	name, _ := os.Hostname()
	return s, cmp.Or(install(host), s.prepare(map[string]string{"hosts": "127.0.0.1 localhost " + name + "\n", "opensearch.yml": `
discovery.type: single-node
network.host: 127.0.0.1
cluster.routing.allocation.disk.threshold_enabled: false
` + strings.Join(settings, "\n")}))
}

// ClickHouse returns a server that is not yet started. It wants TLS and a password.
func ClickHouse(home *harness.Home, host *harness.Host) (*Server, error) {
	const url = "https://127.0.0.1:8443"
	s := &Server{
		Name: "clickhouse", home: home, host: host, ready: "/ping",
		Destination: `clickhouse: {url: "` + url + `", user: guard, password_file: ~/clickhouse/password, ca_file: ~/clickhouse/cert.pem}`,
		curl:        []string{"--cacert", home.Dir + "/clickhouse/cert.pem", "--user", "guard:sesame", url},
	}
	s.script = certificate + `
		lib=$(echo /run/servers/clickhouse/usr/lib/*-linux-gnu)
		exec "$lib"/ld-linux-*.so.* --library-path "$lib" /run/servers/clickhouse/usr/sbin/clickhouse-server --config-file=config.xml`
	s.count = func() (string, error) {
		if there, err := s.Ask("POST", "/", "EXISTS guard_log_once"); there != "1" {
			return "0", err
		}
		return s.Ask("POST", "/", "SELECT count() FROM guard_log_once")
	}
	return s, cmp.Or(install(host), s.prepare(map[string]string{"password": "sesame\n", "config.xml": `<yandex>
	<logger><level>warning</level><console>1</console></logger>
	<listen_host>127.0.0.1</listen_host><https_port>8443</https_port>
	<openSSL><server>
		<certificateFile>cert.pem</certificateFile><privateKeyFile>key.pem</privateKeyFile><verificationMode>none</verificationMode>
	</server></openSSL>
	<path>~/clickhouse/data/</path><mark_cache_size>100000000</mark_cache_size><timezone>UTC</timezone>
	<profiles><default/></profiles><quotas><default/></quotas>
	<users><guard>
		<password>sesame</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
	</guard></users>
</yandex>`}))
}

const certificate = `[ -e cert.pem ] || openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null`

// Rsyslog returns a server that is not yet started. It takes TLS, and TCP on port 5140.
func Rsyslog(home *harness.Home, host *harness.Host) (*Server, error) {
	s := &Server{Name: "rsyslog", Destination: `syslog: {address: "tls://127.0.0.1", ca_file: ~/rsyslog/cert.pem}`, home: home, host: host}
	// A line that a kill cut short must not take the next one with it.
	s.script = certificate + "\necho >>messages; exec rsyslogd -n -iNONE -f rsyslog.conf"
	s.count = func() (string, error) {
		type id struct {
			Key string `json:"session_key"`
			Seq int
		}
		data, err := os.ReadFile(filepath.Join(home.Dir, s.Name, "messages"))
		distinct := map[id]bool{}
		for line := range bytes.Lines(data) {
			if document := (id{}); json.Unmarshal(line, &document) == nil {
				distinct[document] = true
			}
		}
		return strconv.Itoa(len(distinct)), err
	}
	return s, s.prepare(map[string]string{"rsyslog.conf": `
global(DefaultNetstreamDriverCAFile="~/rsyslog/cert.pem" DefaultNetstreamDriverCertFile="~/rsyslog/cert.pem" DefaultNetstreamDriverKeyFile="~/rsyslog/key.pem")
main_queue(queue.type="Direct")
module(load="imptcp" threads="1")
module(load="imtcp" StreamDriver.Name="ossl" StreamDriver.Mode="1" StreamDriver.AuthMode="anon")
input(type="imptcp" address="127.0.0.1" port="5140")
input(type="imtcp" address="127.0.0.1" port="6514")
template(name="json" type="string" string="%msg%\n")
if $app-name == "guard" then action(type="omfile" file="~/rsyslog/messages" template="json")
`})
}

// Start returns once the server answers.
func (s *Server) Start() error {
	s.process = s.host.User(s.home, "setpriv", "--pdeathsig", "KILL", "sh", "-ec", "cd ~/"+s.Name+"; exec >>output 2>&1\n"+s.script)
	if err := s.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(10 * time.Minute); !s.answers(); time.Sleep(100 * time.Millisecond) {
		if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid)); bytes.Contains(stat, []byte(") Z ")) || time.Now().After(deadline) {
			s.Kill()
			said, _ := os.ReadFile(filepath.Join(s.home.Dir, s.Name, "output"))
			return fmt.Errorf("%s did not start:\n%s", s.Name, said[max(0, len(said)-6000):])
		}
	}
	return nil
}

func (s *Server) answers() bool {
	if s.curl == nil {
		listening, _ := output(s.host.Root("ss", "-Hlt", "sport 5140 or sport 6514"))
		return strings.Count(listening, "LISTEN") == 2
	}
	_, err := s.Ask("GET", s.ready, "")
	return err == nil
}

// Kill is kill -9.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	s.process = nil
}

// CPU returns the processor time that a running server has used.
func (s *Server) CPU() (time.Duration, error) {
	process, err := procfs.NewProc(s.process.Process.Pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// Ask makes a request of a web server, and returns the body of a successful answer.
func (s *Server) Ask(method, path, body string) (string, error) {
	argv := append([]string{"curl", "--silent", "--show-error", "--fail-with-body", "--globoff", "--request", method}, s.curl...)
	if argv[len(argv)-1] += path; body != "" {
		argv = append(argv, "--header", "Content-Type: application/json", "--data-binary", body)
	}
	return output(s.host.User(s.home, argv...))
}

// Count returns how many documents a query finds. For syslog, which keeps repeats,
// it counts the distinct ones.
func (s *Server) Count() (int, error) {
	text, err := s.count()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}
