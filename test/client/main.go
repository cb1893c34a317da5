// Command client is a static Go program that uses the network.
//
//	client get URL        prints the page
//	client echo N ADDRESS makes N requests on one connection
//	client connect N      connects N times to a loopback server of its own
//
// The last two print the seconds that they took.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	switch os.Args[1] {
	case "get":
		must(io.Copy(os.Stdout, must(http.Get(os.Args[2])).Body))
	case "echo":
		conn, message := must(net.Dial("tcp", os.Args[3])), []byte("ping")
		repeat(func() {
			must(conn.Write(message))
			must(io.ReadFull(conn, message))
		})
	case "connect":
		server := socket()
		check(unix.Bind(server, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		check(unix.Listen(server, 1))
		address := must(unix.Getsockname(server))
		repeat(func() {
			fd := socket()
			check(unix.Connect(fd, address))
			peer, _, err := unix.Accept(server)
			check(err)
			check(unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})) // no TIME_WAIT
			unix.Close(fd)
			unix.Close(peer)
		})
	}
}

func socket() int { return must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)) }

func repeat(do func()) {
	start := time.Now()
	for range must(strconv.Atoi(os.Args[2])) {
		do()
	}
	fmt.Println(time.Since(start).Seconds())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
