package service

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor/rpc"
)

// logCall sends the session's records to Stdout.
var logCall = rpc.Method[rpc.None, rpc.None]("log")

// OwnLog returns the path of a copy of the session's log, as it is now. It lasts
// as long as this process. Precondition: gate.InSession.
func OwnLog() (string, error) {
	fd, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("make room for the log: %w", err)
	}
	path := "/proc/self/fd/" + strconv.Itoa(fd)
	copied, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	defer copied.Close()
	channel, err := Dial(copied, os.Stderr)
	if err != nil {
		return "", err
	}
	defer channel.Close()
	_, err = logCall.Call(channel.client, rpc.None{})
	return path, err
}

func (g *guest) log(context.Context, rpc.None) (none rpc.None, _ error) {
	// The record also makes the log write out what it holds.
	if err := g.Record(audit.Record{Event: audit.Check, Subject: "read the session's log"}); err != nil {
		return none, err
	}
	log, err := audit.Find(g.StateDir, g.Host.Desk.Session)
	if err != nil {
		return none, err
	}
	out := bufio.NewWriterSize(g.server.Output(rpc.Stdout), 256<<10)
	for line, err := range log.Feed(audit.Cursor{}).Lines() {
		if err != nil {
			return none, err
		}
		_, _ = out.Write(line.Text)
		_ = out.WriteByte('\n')
	}
	return none, out.Flush()
}
