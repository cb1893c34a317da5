package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
)

type verifyFlags struct {
	from           sourceFlags
	key            string
	json, printKey bool
}

func init() {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the log is as guard wrote it, and name the first place that is not",
		Long: `Check that the log is as guard wrote it, and name the first place that is not.

The exit status is 0 if nothing was altered or lost, 1 if something was or nothing
is sealed, and 2 if the log or the key cannot be read.`,
		Example: `  guard verify --session last
  guard verify --print-key > alice.pub
  guard verify --log ./copy --key alice.pub`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if f.printKey {
				return f.showKey()
			}
			return f.verify()
		},
	}
	f.from.add(cmd, "")
	cmd.Flags().StringVar(&f.key, "key", "", "the public `key` of whoever wrote the log, or a file that holds it (default your own)")
	cmd.Flags().BoolVar(&f.printKey, "print-key", false, "print your public key, to verify a copy with")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object for the ledger and for each session")
	cmd.MarkFlagsMutuallyExclusive("key", "print-key")
	root.AddCommand(cmd)
}

func (f *verifyFlags) showKey() error {
	dir, err := f.from.dir()
	if err != nil {
		return err
	}
	key, err := audit.OwnKey(dir)
	if f.from.allUsers {
		key, err = daemonKey()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no key in %s; the first session makes one: guard run -- true", dir)
	} else if err != nil {
		return err
	}
	_, err = fmt.Println(key)
	return err
}

// trustedKey never takes a key from a copy, since whoever forged that chose it.
// It returns none if the user has none.
func (f *verifyFlags) trustedKey() (audit.PublicKey, error) {
	if f.key == "" && f.from.allUsers {
		return daemonKey()
	}
	if f.key == "" {
		stateDir, err := config.StateDir()
		if err != nil {
			return "", err
		}
		key, err := audit.OwnKey(stateDir)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return key, err
	}
	text, err := os.ReadFile(f.key)
	if err != nil {
		text = []byte(f.key)
	}
	key, err := audit.ParsePublicKey(string(text))
	if err != nil {
		return "", fmt.Errorf("--key %s: %w", f.key, err)
	}
	return key, nil
}

func (f *verifyFlags) verify() error {
	dir, err := f.from.dir()
	if err != nil {
		return err
	}
	key, err := f.trustedKey()
	if err != nil {
		return err
	}
	v, err := f.check(dir, key)
	if err != nil {
		return err
	} else if v.Key != key {
		return audit.ErrNoKey
	}
	out := newPage()
	if f.json {
		printVerifiedJSON(out, v)
	} else {
		printVerified(out, v, f.from.session != "")
	}
	if err := out.finish(); err != nil || v.OK() {
		return err
	}
	if v.Ledger != nil && f.key == "" && f.from.log != "" {
		say("this was checked with your own key; if the log is someone else's, give theirs with --key")
	}
	return exitError{status: exitNo}
}

func (f *verifyFlags) check(dir string, key audit.PublicKey) (*audit.Verification, error) {
	if !f.from.meansWorkspace() {
		return audit.Verify(dir, f.from.session, key)
	}
	v, last, err := audit.VerifyLatest(dir, currentDir(), key)
	if err == nil {
		sayIfElsewhere(&last)
	}
	return v, err
}

// printVerified lists what needs a look, and counts the rest.
func printVerified(out *page, v *audit.Verification, all bool) {
	alter := func(what string, p *audit.Problem) {
		_ = out.line(out.paint("31", "altered"), "   ", what, "  ", audit.Printable(p.String()))
	}
	if v.Ledger != nil {
		alter("ledger  ", v.Ledger)
	}
	verdicts := map[audit.Verdict]int{}
	var records uint64
	for _, s := range v.Sessions {
		verdicts[s.Verdict]++
		records += s.Records
		switch id := audit.Printable(shortID(s.ID)); {
		case s.Problem != nil:
			alter(id, s.Problem)
		case s.Note != "" && (all || s.Verdict != audit.Pruned):
			_ = out.line(fmt.Sprintf("%-8s  %s  %s", s.Verdict, id, audit.Printable(s.Note)))
		}
	}
	var counts []string
	for _, verdict := range []audit.Verdict{audit.Altered, audit.Lost, audit.Intact, audit.Torn, audit.Pruned, audit.Unsealed} {
		if n := verdicts[verdict]; n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", verdict))
		}
	}
	_ = out.line("sessions: ", cmp.Or(strings.Join(counts, ", "), "none"), fmt.Sprint("; records proven: ", records), "; key: ", cmp.Or(string(v.Key), "none"))
}

// verifiedJSON is a line of guard verify --json.
type verifiedJSON struct {
	Subject string          `json:"subject"`
	Session audit.Text      `json:"session_id,omitempty"`
	Start   time.Time       `json:"timestamp,omitzero"`
	Verdict audit.Verdict   `json:"verdict"`
	Records *uint64         `json:"records,omitempty"`
	File    audit.Text      `json:"file,omitempty"`
	Line    int             `json:"line,omitempty"`
	Reason  audit.Text      `json:"reason,omitempty"`
	Key     audit.PublicKey `json:"key,omitempty"`
}

func printVerifiedJSON(out *page, v *audit.Verification) {
	add := func(line verifiedJSON, p *audit.Problem) {
		if line.Key = v.Key; p != nil {
			line.Verdict, line.File, line.Line, line.Reason = audit.Altered, audit.Text(p.File), p.Line, audit.Text(p.What)
		}
		_ = out.json.Value(line) // finish reports a failed write
	}
	if v.HasLedger || v.Ledger != nil {
		add(verifiedJSON{Subject: "ledger", Verdict: audit.Intact}, v.Ledger)
	}
	for _, s := range v.Sessions {
		add(verifiedJSON{
			Subject: "session", Session: audit.Text(s.ID), Start: s.Start.Truncate(time.Millisecond),
			Verdict: s.Verdict, Records: &s.Records, Reason: audit.Text(s.Note),
		}, s.Problem)
	}
}
