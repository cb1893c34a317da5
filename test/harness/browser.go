package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Browser is one tab of headless Chromium, driven through its debugging pipe.
type Browser struct {
	// Requests lists the addresses that the pages tried to load, themselves among
	// them. Complaints lists their uncaught errors and what the browser blocked.
	Requests, Complaints []string

	cmd     *exec.Cmd
	profile string
	to      *os.File
	from    *os.File
	replies *bufio.Reader
	calls   int
	tab     string
	loaded  bool
}

// Params are the arguments of a call of the DevTools protocol.
type Params map[string]any

// NewBrowser starts the chromium on PATH, with no name that resolves.
func NewBrowser() (*Browser, error) {
	b := &Browser{}
	in, to, err1 := os.Pipe()
	from, out, err2 := os.Pipe()
	profile, err3 := os.MkdirTemp("", "guard-browser-")
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	b.to, b.from, b.replies, b.profile = to, from, bufio.NewReader(from), profile
	b.cmd = exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		b.cmd.Args = append(b.cmd.Args, "--no-sandbox") // it will not start as root otherwise
	}
	b.cmd.Env = append(os.Environ(), "HOME="+profile, "XDG_CONFIG_HOME="+profile, "XDG_CACHE_HOME="+profile)
	b.cmd.ExtraFiles, b.cmd.SysProcAttr = []*os.File{in, out}, &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(b.cmd.Start(), in.Close(), out.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(profile))
	}
	var target struct{ TargetID, SessionID string }
	err := errors.Join(
		b.Call("Target.createTarget", Params{"url": "about:blank"}, &target),
		b.Call("Target.attachToTarget", Params{"targetId": &target.TargetID, "flatten": true}, &target))
	b.tab = target.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		err = errors.Join(err, b.Call(domain+".enable", Params{}, nil))
	}
	if err != nil {
		b.Close()
	}
	return b, err
}

// Close ends the browser and all its processes.
func (b *Browser) Close() {
	_ = syscall.Kill(-b.cmd.Process.Pid, syscall.SIGKILL)
	_ = errors.Join(b.cmd.Wait(), b.to.Close(), b.from.Close(), os.RemoveAll(b.profile))
}

// Open loads a file, and returns when its scripts have run and it has been painted.
func (b *Browser) Open(path string) error {
	b.loaded = false
	err := b.Call("Page.navigate", Params{"url": "file://" + path}, nil)
	for err == nil && !b.loaded {
		_, err = b.receive()
	}
	if err != nil {
		return err
	}
	_, err = b.Eval("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
	return err
}

// Eval returns the value of an expression of JavaScript, as a string.
func (b *Browser) Eval(expression string) (string, error) {
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	err := b.Call("Runtime.evaluate", Params{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		err = fmt.Errorf("%s: %s", expression, reply.ExceptionDetails)
	}
	return fmt.Sprint(reply.Result.Value), err
}

// Call makes one call, and puts what it returns in result unless that is nil.
func (b *Browser) Call(method string, params Params, result any) error {
	b.calls++
	call := Params{"id": b.calls, "method": method, "params": params}
	if b.tab != "" {
		call["sessionId"] = b.tab
	}
	request, err := json.Marshal(call)
	if err == nil {
		_, err = b.to.Write(append(request, 0))
	}
	var m message
	for err == nil && m.ID != b.calls {
		m, err = b.receive()
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", method, err)
	case m.Error != nil:
		return fmt.Errorf("%s: %s", method, m.Error)
	case result != nil:
		return json.Unmarshal(m.Result, result)
	}
	return nil
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *Browser) receive() (m message, err error) {
	_ = b.from.SetReadDeadline(time.Now().Add(3 * time.Minute))
	data, err := b.replies.ReadBytes(0)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data[:len(data)-1], &m)
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		err = json.Unmarshal(m.Params, &sent)
		b.Requests = append(b.Requests, sent.Request.URL)
	case "Runtime.exceptionThrown", "Log.entryAdded":
		b.Complaints = append(b.Complaints, string(m.Params))
	}
	return m, err
}
