package main

import (
	"fmt"
	"os"
	"strings"
)

// say writes a message of guard's own, which never goes to standard output.
func say(message string) {
	for line := range strings.Lines(message) {
		fmt.Fprintln(os.Stderr, "guard:", strings.TrimSuffix(line, "\n"))
	}
}
