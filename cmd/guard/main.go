// Command guard supervises a coding agent. This package holds flags and
// printing, one file for each command; the logic lives in what it imports.
package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version = "development"

// root is the command line. Each command's file adds itself in its init.
var root = &cobra.Command{
	Use:           "guard",
	Short:         "Run a coding agent under a policy, and record all that it does",
	Version:       version,
	SilenceErrors: true,
	SilenceUsage:  true,
}

// The exit statuses of every command but run.
const (
	exitNo    = 1
	exitUsage = 2
)

// exitError ends guard with a status, and a message if it holds an error.
// Any other error from a command is bad usage or a bad file.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// postponeCollection puts off the first garbage collection, which would be a fifth
// of a short run, until the heap has 8 MB.
func postponeCollection() {
	usual := debug.SetGCPercent(200)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

func main() {
	postponeCollection()
	err := root.Execute()
	if err == nil {
		return
	}
	exit := exitError{exitUsage, err}
	errors.As(err, &exit)
	if exit.err != nil {
		say(exit.Error())
	}
	os.Exit(exit.status)
}
