package service

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"guard/supervisor/rpc"
)

// Exec carries out an order, with this process's streams. One with no line only
// takes a snapshot. [Status] gives the exit status for an error.
func (c *Channel) Exec(o Order) (Outcome, error) {
	if _, err := openCall.Call(c.client, o); err != nil {
		return Outcome{}, err
	}
	for _, state := range o.Commands {
		if err := c.keepOutput(state); err != nil {
			return finishCall.Call(c.client, ending{Failure: state.Name + ": " + err.Error()})
		}
	}
	var status int
	var err error
	hash := sha256.New()
	if o.Line != "" {
		status, err = c.runNext(string(o.Line), os.Stdin, io.MultiWriter(hash, os.Stdout))
	}
	outcome, finished := finishCall.Call(c.client, ending{Hash: hex.EncodeToString(hash.Sum(nil))})
	outcome.ExitCode = status
	return outcome, errors.Join(err, finished)
}

// Status returns the exit status that an error of Exec or Run deserves.
func Status(err error) int {
	if known, ok := errors.AsType[*rpc.Error](err); ok && known.Status != 0 {
		return known.Status
	}
	return ExitFailed
}

func (c *Channel) keepOutput(state StateCommand) error {
	var kept capped
	if status, err := c.runNext(string(state.Line), nil, &kept); err != nil {
		return err
	} else if status != 0 {
		return fmt.Errorf("it ended with status %d", status)
	}
	for piece := range slices.Chunk(kept.Buffer.Bytes(), 1<<20) {
		if _, err := keepCall.Call(c.client, output{Data: piece}); err != nil {
			return err
		}
	}
	_, err := keepCall.Call(c.client, output{Last: true})
	return err
}

func (c *Channel) runNext(line string, stdin io.Reader, stdout io.Writer) (int, error) {
	c.client.Outputs[rpc.Stdout] = stdout
	next, err := startCall.Call(c.client, rpc.None{})
	if err != nil || next.Outside {
		return next.Status, err
	}
	cmd := exec.Command(Shell[0], Shell[1], line)
	cmd.Stdin = stdin
	return runPiped(cmd, stdout)
}

// Run runs a program under the gate with this process's streams, and has the
// hash of its output logged.
func (c *Channel) Run(cmd *exec.Cmd) (int, error) {
	if _, err := relayCall.Call(c.client, ""); err != nil {
		return 0, err
	}
	cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
	// The gate hashes a regular file itself, and a terminal must stay one.
	if info, err := os.Stdout.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return run(cmd)
	}
	hash := sha256.New()
	defer func() { _, _ = relayCall.Call(c.client, hex.EncodeToString(hash.Sum(nil))) }() // or it is logged as unknown
	return runPiped(cmd, io.MultiWriter(hash, os.Stdout))
}

// relayCall begins a relay of output or, given its hash, ends it.
var relayCall = rpc.Method[string, rpc.None]("relay")
