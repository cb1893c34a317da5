package config

import (
	"time"

	"guard/policy"
)

// BuiltIn returns the default profile as it applies to a recorded session, with
// no file's rules on top, and the home directory that its ~ stands for.
func BuiltIn(session *Recorded) (p *policy.Policy, home string, err error) {
	c := &Config{options: Options{Session: session, Now: time.Now}, adminDir: AdminDir, files: newFiles()}
	if err := c.locate(); err != nil {
		return nil, "", err
	}
	p, err = policy.Compile(nil, "default", c.env)
	return p, c.env.Dirs[policy.Home][0], err
}
