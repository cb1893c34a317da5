package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// TestEachCommandIsForSomeone makes whoever adds a command decide whether an agent may run it.
func TestEachCommandIsForSomeone(t *testing.T) {
	forAgents := strings.Split("guard,check,daemon flush,daemon status,diff,doctor,exec,grants,hook,in-session,log,manual,mcp,policy,"+
		"policy keygen,policy learn,policy lint,policy schema,policy show,policy test,report,request,requests,rollback,run,sample,"+
		"sessions,shell,ship,snapshot,snapshots,tree,verify,why", ",")
	humans := 0
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		name := commandName(cmd)
		if isForHumans(strings.Fields(name)) {
			humans++
		} else if !slices.Contains(forAgents, name) {
			t.Errorf("list %q in forHumans, or here", name)
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	if visit(root); humans != len(forHumans) {
		t.Errorf("only %d of %q are commands", humans, forHumans)
	}
}
