package hook

import (
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/gate"
	"guard/supervisor/program"
	"guard/supervisor/service"
)

// Server answers the hooks that a session adds for one run.
type Server struct {
	// URL has a secret path, since the machine's other users can reach the port.
	URL   string
	At    netip.AddrPort
	Inode uint64

	gate    *gate.Gate
	desk    *approval.Desk
	http    http.Server
	briefed sync.Map
}

const briefing = "You run under guard, which judges each command, file and connection by the user's policy. " +
	"A refusal says `guard: denied`, names its rule, and says whether the user can approve it: pass that on, and do not look for another way. " +
	"`guard check --shell 'LINE'` says what would be decided. " +
	"`guard request 'LINE' --target … --risk … --rollback-plan … --snapshot-plan …` asks in advance."

// Listen starts a Server on loopback.
func Listen(g *gate.Gate, desk *approval.Desk) (*Server, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if conn, err := listener.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) })
	}
	path := "/guard/" + rand.Text()
	s := &Server{At: netip.MustParseAddrPort(listener.Addr().String()), Inode: stat.Ino, gate: g, desk: desk}
	s.URL, s.http.ErrorLog = "http://"+s.At.String()+path, log.New(io.Discard, "", 0)
	s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			w.Header().Set("Connection", "close")
			http.NotFound(w, r)
		} else if e, err := claude.ReadEvent(r.Body); err == nil {
			_, _ = w.Write(s.answer(e))
		}
	})
	go func() { _ = s.http.Serve(listener) }()
	return s, nil
}

// Close ends the Server.
func (s *Server) Close() { _ = s.http.Close() }

func (s *Server) answer(e *claude.Event) []byte {
	switch e.Name {
	case claude.OnPrompt:
		if _, again := s.briefed.LoadOrStore(e.Session, true); !again {
			return e.Context(briefing)
		}
	case claude.AfterFailure:
		if line := s.gate.Refusal(e.CallID); line != "" {
			return e.Context(line)
		}
	case claude.AfterBatch:
		var lines []string
		for _, failed := range e.Calls {
			if failed.Cwd = e.Cwd; failed.Unannounced() {
				lines = append(lines, s.explain(&failed))
			} else if failed.Disallowed() {
				lines = append(lines, s.recordLogin(&failed))
			}
		}
		if text := strings.TrimSpace(strings.Join(lines, "\n")); text != "" {
			return e.Context(text)
		}
	case claude.BeforeTool:
		call, err := e.Call(os.Getenv("HOME"))
		if err != nil {
			break
		}
		service.Announce(s.gate, toolCall(e, &call))
	}
	return nil
}

// explain words the refusal of a read that no label led up to, or returns "".
func (s *Server) explain(e *claude.Event) string {
	call, err := e.Call(os.Getenv("HOME"))
	if err != nil || call.Path == "" {
		return ""
	}
	path := program.RealPath(call.Path)
	v := s.gate.Policy().Decide(policy.Action{Op: policy.Read, Path: path, Trial: true})
	if v.Decision == policy.Allow {
		return ""
	}
	advice := ""
	requests, _ := s.desk.Store.Requests()
	if i := slices.IndexFunc(requests, func(r approval.Request) bool { return r.Session == s.desk.Session && string(r.Path) == path }); i >= 0 {
		advice = (&approval.Answer{Request: &requests[i]}).Advice()
	}
	return "guard: " + gate.RefusalLine(new(gate.VerdictRecord(audit.Read, &v)), path, advice)
}

// recordLogin logs and words the client's refusal of a tool call on its log-in, which
// never reaches the gate, or returns "".
func (s *Server) recordLogin(e *claude.Event) string {
	call, err := e.Call(os.Getenv("HOME"))
	if err != nil || call.Path == "" {
		return ""
	}
	path, op := program.RealPath(call.Path), call.Ops[0]
	v, private := private(s.gate.Policy(), op, path)
	if !private {
		return ""
	}
	record := gate.VerdictRecord(audit.Event(op.String()), &v)
	record.Path, record.Tool, record.ToolCallID = path, e.Tool, e.CallID
	_ = s.desk.Log.Append(&record, audit.Written) // the log keeps it for when it can write again
	return "guard: " + gate.RefusalLine(&record, path, "")
}
