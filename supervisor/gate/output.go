package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/resolve"
)

// output is the regular file that a program's standard output goes to.
type output struct {
	file  *os.File
	id    resolve.ID
	start int64 // its size when the program began
}

const (
	// maxHashed is the most output that gets a hash.
	maxHashed = 1 << 30
	// maxHashedAtOnce is the most that the process's parent is kept waiting for,
	// so that it cannot change the file first.
	maxHashedAtOnce = 1 << 20
)

func (g *Gate) watchOutput(caller *resolve.Caller, p *process) {
	now, _ := caller.Peek("fd/1")
	if p.output != nil {
		if p.output.id == now.ID {
			return
		}
		p.output.file.Close()
		p.output = nil
	}
	if !now.Is(unix.S_IFREG) {
		return
	}
	file, err := caller.Descriptor(unix.Stdout)
	if err != nil {
		return
	}
	defer file.Close()
	if !file.Is(unix.S_IFREG) || file.Process != 0 {
		return
	}
	if open, err := caller.Read(&file); err == nil {
		p.output = &output{file: open, id: file.ID, start: file.Size}
	}
}

func (g *Gate) recordExit(p *process, code int) {
	id, took := p.program.Load().id, time.Since(p.started)
	record := func(hash string) { _ = g.config.Log.Exit(id, p.pid, code, took, hash) } // there is nothing left to refuse
	if p.output == nil {
		if p.relayed != nil {
			g.background.Go(func() { record(p.relayed.await()) })
		} else {
			record("")
		}
		return
	}
	size := int64(-1)
	if info, err := p.output.file.Stat(); err == nil {
		size = info.Size() - p.output.start
	}
	if size <= maxHashedAtOnce {
		record(p.output.hash(size))
	} else {
		g.background.Go(func() { record(p.output.hash(size)) })
	}
}

// hash returns the SHA-256 of the size bytes that the file gained, and closes it.
func (o *output) hash(size int64) string {
	defer o.file.Close()
	if size < 0 || size > maxHashed {
		return ""
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, io.NewSectionReader(o.file, o.start, size), size); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// relay is output that goes through a pipe to guard's own program in the tree.
type relay struct {
	done chan struct{}
	hash string
}

func (r *relay) await() string {
	<-r.done
	return r.hash
}
