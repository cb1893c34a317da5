package service

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"

	"guard/audit"
	"guard/supervisor/rpc"
)

// logCall sends the session's records to Stdout, and returns the name of its log.
var logCall = rpc.Method[rpc.None, string]("log")

// CopyLog puts a copy of the session's log, as it is now, in a directory.
func (c *Channel) CopyLog(dir string) error {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	c.client.Outputs[rpc.Stdout] = file
	name, err := logCall.Call(c.client, rpc.None{})
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, name))
}

func (g *guest) log(context.Context, rpc.None) (string, error) {
	// The record also makes the log write out what it holds.
	if err := g.Record(audit.Record{Event: audit.Check, Subject: "read the session's log"}); err != nil {
		return "", err
	}
	log, err := audit.Find(g.StateDir, g.Host.Desk.Session)
	if err != nil {
		return "", err
	}
	out := bufio.NewWriterSize(g.server.Output(rpc.Stdout), 256<<10)
	for line, err := range log.Feed(audit.Cursor{}).Lines() {
		if err != nil {
			return "", err
		}
		_, _ = out.Write(line.Text)
		_ = out.WriteByte('\n')
	}
	return log.Name() + ".jsonl", out.Flush()
}
