package config

import (
	"strings"
	"testing"
)

const publicKey = "MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE="

func TestSettingsErrors(t *testing.T) {
	for text, want := range map[string]string{
		"\nalert: []":                                                                `:2: unknown key "alert"; use one of: alerts, central_policy, `,
		"alerts:\n- web: x":                                                          `:2: unknown key "web"; use one of: command, fold, on, slack, syslog, webhook`,
		"alerts:\n- slack:\n    uri: s3cret":                                         `:3: unknown key "uri"; use one of: authorization_file, ca_file, `,
		"central_policy: {key: x}":                                                   `:1: unknown key "key"; use one of: authorization_file, ca_file, cert_file, interval, `,
		"alerts: s3cret":                                                             ":1: expected a list",
		"alerts: [s3cret]":                                                           ":1: expected `key: value` pairs",
		"snapshots: {enabled: perhaps}":                                              ":1: expected true or false",
		"alerts:\n\t- x":                                                             ":2: found character",
		"alerts: []\n---\nalerts: []":                                                ":2: a second YAML document",
		"alerts: []\nalerts: []":                                                     `:2: mapping key "alerts" already defined`,
		"alerts:\n- {fold: 1m}":                                                      ":2: a receiver has exactly one of",
		"alerts:\n- {syslog: local, command: /a}":                                    ":2: a receiver has exactly one of",
		"alerts:\n- webhook: example.org/s3cret":                                     ":2: the URL is not of the form",
		"alerts:\n- webhook: {url_file: 'https://s3cret'}":                           ":2: name the file by its full path",
		"alerts:\n- webhook: {url: 'http://a', ca_file: /a}":                         ":2: ca_file, cert_file and key_file need an https://",
		"alerts:\n- command: [logger]":                                               ":2: name the command by its full path",
		"alerts:\n- command: /bin/logger -t x":                                       ":2: no shell reads this",
		"alerts:\n- syslog: a:514":                                                   `:2: "a:514" is not a syslog address`,
		"alerts:\n- syslog: {address: local, facility: x}":                           `:2: unknown facility "x"`,
		"alerts:\n- syslog: local\n  on: [denied]":                                   `:3: unknown kind of alert "denied"`,
		"alerts:\n- syslog: local\n  fold: 5":                                        `:3: "5" is not a length of time`,
		"labels:\n- workspaces: [srv]":                                               `:2: workspace "srv" is not an absolute glob`,
		"central_policy: {url: 'https://a'}":                                         ":1: central_policy needs public_keys",
		"central_policy:\n  public_keys: [x]":                                        ":2: this is not an Ed25519 public key",
		"central_policy: {url: 'http://a', public_keys: " + publicKey + "}":          ":1: the central policy's URL must begin with https://",
		"log:\ncentral_policy: {url: 'https://a', public_keys: [" + publicKey + "]}": ":2: central_policy is the admin's to set",
	} {
		w := &world{TB: t, root: t.TempDir()}
		path := w.write(w.root+"/user/config.yaml", text)
		if _, err := readSettings(w.root+"/user", w.root+"/admin"); err == nil || !strings.HasPrefix(err.Error(), path+want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestSettingsCombine(t *testing.T) {
	w := &world{TB: t, root: t.TempDir()}
	user := w.write(w.root+"/user/config.yaml", "\uFEFF---\r\nsnapshots: {keep: 1, enabled: no}\r\nalerts:\r\n\r\n- syslog: local\r\n---\r\n")
	w.write(w.root+"/admin/config.yaml", "snapshots: {keep: 2}\nalerts: [{command: /a}]")
	s, err := readSettings(w.root+"/user", w.root+"/admin")
	w.must(err)
	if a := s.Alerts; s.Snapshots.Keep.value != 2 || s.Snapshots.Enabled || len(a) != 2 || !a[0].Admin || a[1].Admin || a[1].File != user || a[1].Line != 5 {
		t.Errorf("got %+v", s)
	}
}
