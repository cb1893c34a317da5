// Package alert tells people of refusals and questions as they happen, and
// never makes the one who reports them wait. It may import audit and wire.
package alert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"guard/audit/wire"
)

// Receiver is where alerts go, as the settings give it. One of Webhook, Slack,
// Syslog and Command is set.
type Receiver struct {
	Webhook *wire.HTTP   `yaml:"webhook"`
	Slack   *wire.HTTP   `yaml:"slack"`
	Syslog  *wire.Syslog `yaml:"syslog"`
	Command Command      `yaml:"command"`
	// On is refusals, asks and policies if empty.
	On []Kind `yaml:"on"`
	// Fold is how long repeats are gathered: a minute if zero.
	Fold wire.Duration `yaml:"fold"`

	// File and Line name it in messages, as its URL must not.
	File string `yaml:"-"`
	Line int    `yaml:"-"`
	// Admin says that the admin's file names it.
	Admin bool `yaml:"-"`
}

// UnmarshalYAML implements the form of yaml.Unmarshaler that stays strict about keys.
func (r *Receiver) UnmarshalYAML(decode func(any) error) error {
	type receiver Receiver
	line, err := wire.Decode(decode, (*receiver)(r), r.check)
	r.Line = line
	return err
}

func (r *Receiver) check() error {
	var checks []func() error
	if r.Webhook != nil {
		checks = append(checks, r.Webhook.Check)
	}
	if r.Slack != nil {
		checks = append(checks, r.Slack.Check)
	}
	if r.Syslog != nil {
		checks = append(checks, r.Syslog.Check)
	}
	if r.Command != nil {
		checks = append(checks, r.Command.check)
	}
	switch {
	case len(checks) != 1:
		return errors.New("a receiver has exactly one of webhook, slack, syslog and command")
	case r.On != nil && len(r.On) == 0:
		return errors.New("`on` is empty; fill it or remove the key")
	}
	return checks[0]()
}

func (r *Receiver) web() *wire.HTTP {
	if r.Slack != nil {
		return r.Slack
	}
	return r.Webhook
}

// Files returns the files that r depends on, but for its command's. A URL that
// is written in the settings makes those a secret.
func (r *Receiver) Files() (files wire.Files) {
	switch web := r.web(); {
	case web != nil:
		if files = web.Files(); web.URL != "" {
			files.Secret = append(files.Secret, r.File)
		}
	case r.Syslog != nil:
		files = r.Syslog.Files()
	}
	return files
}

func (r *Receiver) wants(kind Kind) bool {
	return slices.Contains(r.On, kind) || r.On == nil && kind != Answer && kind != Quiet
}

// A transport delivers alerts to one receiver, one at a time.
type transport interface {
	send(context.Context, *alert) error
	close()
}

func (r *Receiver) transport() transport {
	switch {
	case r.Webhook != nil:
		return &webhook{server: r.Webhook, body: (*alert).json}
	case r.Slack != nil:
		return &webhook{server: r.Slack, body: slackMessage}
	case r.Syslog != nil:
		return &syslog{server: r.Syslog}
	}
	return r.Command
}

// Kind says why an alert is sent.
type Kind string

// The kinds.
const (
	Refusal Kind = "refusal"
	Ask     Kind = "ask"
	Policy  Kind = "policy" // a policy file was refused
	Answer  Kind = "answer" // someone approved, refused or revoked
	Quiet   Kind = "quiet"  // a refusal that printed no line
)

// UnmarshalYAML implements yaml.Unmarshaler.
func (k *Kind) UnmarshalYAML(n *yaml.Node) error {
	if *k = Kind(strings.ToLower(n.Value)); !slices.Contains([]Kind{Refusal, Ask, Policy, Answer, Quiet}, *k) {
		return fmt.Errorf("line %d: unknown kind of alert %q; use refusal, ask, policy, answer or quiet", n.Line, n.Value)
	}
	return nil
}
