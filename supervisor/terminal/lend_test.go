package terminal

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// lender plays guard and a tree in raw mode, and lends the terminal twice.
func lender() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, unix.SIGINT)
	t, err := Open([]int{0, 1, 2})
	if err != nil {
		panic(err)
	}
	defer t.Close()
	t.pty.setModes(transparent(t.pty.modes()))
	fmt.Print("\x1b[?1049h\x1b[Hdrawn")
	for range 2 {
		_ = t.Lend(context.Background(), "for \x1b[8msudo", func(tty *os.File) error {
			fmt.Print("held;")
			borrower := exec.Command("sh", "-c", `printf password:; read word </dev/tty; echo "took $word"`)
			borrower.Stdout = tty
			if borrower.Run() != nil {
				<-interrupts
				fmt.Fprintln(tty, "lent:", t.Lent())
			}
			return nil
		})
	}
	line, _ := bufio.NewReader(os.Stdin).ReadString('\r')
	fmt.Printf("the tree read %q", line)
}

func TestLend(t *testing.T) {
	if os.Getenv("LENDER") != "" {
		lender()
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^TestLend$")
	cmd.Env = append(os.Environ(), "LENDER=1", "TERM=xterm")
	master, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	output := bufio.NewReader(master)
	expect := func(text, keys string) (before string) {
		t.Helper()
		for !strings.HasSuffix(before, text) {
			c, err := output.ReadByte()
			if before += string(c); err != nil {
				t.Fatalf("want %q; got %q", text, before)
			}
		}
		_, _ = master.WriteString(keys)
		return before
	}
	expect(`for \x1b[8msudo`, "")
	during := expect("password:", "secreX\x7ft\rmore\r") + expect("took secret\r\n", "")
	if strings.Contains(during, "held") {
		t.Errorf("the tree drew during the loan: %q", during)
	}
	expect("drawn", "")
	expect("held;", "")
	expect("password:", "\x03")
	expect("lent: true", "")
	expect("held;", "") // replayed
	expect("held;", "own\r")
	expect(`the tree read "own\r"`, "")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
