package gate

import (
	"strings"

	"guard/policy"
	"guard/supervisor/claude"
	"guard/supervisor/program"
)

// scrub blanks the client's log-in in the environment of a program that the client
// has started, itself or through guard. It goes by the rule for the log-in's file, so one rule opens both.
// What a command sets for its own children is its own.
// Precondition: the program is at its exec stop.
func (g *Gate) scrub(tid int, prog *policy.Program, stack uint64) error {
	rules, parent := g.policy.Load(), prog.Parent
	if parent == nil || !parent.Client && (!g.config.ForAgent || parent.Parent != nil) || prog.Agent || prog.Client && (prog.Path == parent.Path || rules.Trusts(prog)) {
		return nil
	}
	var v *vectors
	for i, entry := range prog.Env {
		name, value, _ := strings.Cut(entry, "=")
		if value == "" || !claude.IsLogin(name) {
			continue
		}
		if own, _ := prog.ServerEnv(); own[name] {
			continue
		}
		if v == nil {
			file := policy.Action{Op: policy.Read, Program: prog, Path: program.RealPath(rules.Expand(claude.LoginFile)), Trial: true}
			if rules.Decide(file).Decision == policy.Allow {
				return nil
			}
			v = newVectors(tid)
			defer v.close()
		}
		count, err := v.word(stack)
		if err != nil {
			return err
		}
		text, err := v.word(stack + 8*(count+2+uint64(i)))
		if err == nil {
			err = v.write(text+uint64(len(name)+1), make([]byte, len(value)))
		}
		if err != nil {
			return err
		}
		prog.Env[i] = name + "="
	}
	return nil
}
