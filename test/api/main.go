// Command api stands in for the model. It serves a script of tool calls on
// loopback, runs a client against that, and saves what the client answered.
//
//	api SCRIPT TRANSCRIPT PROGRAM [ARG...]
//
// It expects a network namespace of its own, and CAP_NET_ADMIN there.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

type model struct {
	script []harness.ToolUse

	mu      sync.Mutex
	results []harness.ToolResult
	// prompt is the last request that offered tools.
	prompt []byte
}

func main() {
	m := &model{}
	check(json.Unmarshal([]byte(os.Args[1]), &m.script))
	check(loopbackUp())
	server := httptest.NewServer(m)

	runtime.LockOSThread() // the client must not inherit the capability
	check(unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	signal.Notify(make(chan os.Signal, 1), unix.SIGINT)
	// The client would otherwise claim a directory in /tmp that a real one needs.
	temp, err := os.MkdirTemp("", "guard-api-")
	check(err)
	client := exec.Command(os.Args[3], os.Args[4:]...)
	client.Stdin, client.Stdout, client.Stderr = os.Stdin, os.Stdout, os.Stderr
	client.Env = append(os.Environ(), "ANTHROPIC_BASE_URL="+server.URL, "ANTHROPIC_API_KEY="+harness.DummyKey,
		"TMPDIR="+temp, "CLAUDE_CODE_TMPDIR="+temp, "XDG_RUNTIME_DIR="+temp,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1")
	start := time.Now()
	if err := client.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(err)
	}
	took := time.Since(start)
	check(os.RemoveAll(temp))
	m.mu.Lock()
	transcript, err := json.Marshal(harness.Transcript{Results: m.results, Took: took})
	check(err)
	check(os.WriteFile(os.Args[2], transcript, 0o644))
	check(os.WriteFile(os.Args[2]+harness.PromptSuffix, m.prompt, 0o644))
	os.Exit(client.ProcessState.ExitCode())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

type request struct {
	Tools    []struct{}
	Messages []struct{ Content blocks }
}

// blocks is content, which may also be written as one string.
type blocks []struct {
	Type, Text string
	ToolUseID  string `json:"tool_use_id"`
	IsError    bool   `json:"is_error"`
	Content    blocks
}

func (b *blocks) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, `[{"type":"text","text":%s}]`, data)
	}
	type plain blocks
	return json.Unmarshal(data, (*plain)(b))
}

const idPrefix = "toolu_"

// next notes the results in a request, and returns the index of the next call.
func (m *model) next(r *request) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range r.Messages {
		for _, block := range message.Content {
			if block.ToolUseID == idPrefix+strconv.Itoa(len(m.results)) {
				var text strings.Builder
				for _, part := range block.Content {
					text.WriteString(part.Text)
				}
				m.results = append(m.results, harness.ToolResult{Text: text.String(), IsError: block.IsError})
			}
		}
	}
	return len(m.results)
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body request
	text, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/v1/messages" || json.Unmarshal(text, &body) != nil {
		http.NotFound(w, r)
		return
	}
	if len(body.Tools) > 0 {
		m.mu.Lock()
		m.prompt = text
		m.mu.Unlock()
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"All done."}`, "end_turn"
	n := m.next(&body)
	if n < len(m.script) && len(body.Tools) > 0 { // a request with no tools is for a title or the like
		input, _ := json.Marshal(m.script[n].Input)
		quoted, _ := json.Marshal(string(input))
		block = fmt.Sprintf(`{"type":"tool_use","id":"%s%d","name":%q,"input":{}}`, idPrefix, n, m.script[n].Name)
		delta, stop = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, quoted), "tool_use"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event, fields string) {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", event, event, fields)
	}
	send("message_start", fmt.Sprintf(`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"stand-in","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, n))
	send("content_block_start", `,"index":0,"content_block":`+block)
	send("content_block_delta", `,"index":0,"delta":`+delta)
	send("content_block_stop", `,"index":0`)
	send("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q},"usage":{"output_tokens":1}`, stop))
	send("message_stop", "")
}
