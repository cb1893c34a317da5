# A cold build with cgo, and a test that talks to a server of its own.
export PATH=$(realpath ~/goroot)/bin:$PATH GOTOOLCHAIN=local GOPROXY=off
git init -q
go mod init app
cat >main.go <<'END'
package main

// static int answer(void) { return 42; }
import "C"
import "fmt"

func main() { fmt.Println(C.answer()) }
END
cat >main_test.go <<'END'
package main

import ("net"; "testing")

func TestDial(t *testing.T) {
	server, err := net.Listen("tcp", "localhost:0")
	if err == nil {
		_, err = net.Dial("tcp", server.Addr().String())
	}
	if err != nil {
		t.Fatal(err)
	}
}
END
go build
[ "$(./app)" = 42 ]
echo step build
go test
echo step test
