package config

import (
	"strings"
	"testing"
)

func TestShipSettingsErrors(t *testing.T) {
	for text, want := range map[string]string{
		"splunk: x": `unknown key "splunk"; use one of: clickhouse, elasticsearch, index, name, opensearch, read_only, syslog, table`,
		"{name: a}": "a destination has exactly one of",
		"{syslog: local, opensearch: 'http://a'}": "a destination has exactly one of",
		"opensearch: a:9200":                      "the URL is not of the form",
		"{syslog: local, index: a}":               "index and read_only are for opensearch",
		"{opensearch: 'http://a', table: a}":      "table is for clickhouse",
		"{opensearch: 'http://a', index: '*'}":    `index "*": use up to 100 lower-case`,
		"{clickhouse: 'http://a', table: 'a; b'}": `table "a; b": write TABLE or DATABASE.TABLE`,
		"{syslog: local, name: ../a}":             `name "../a": use up to 100 letters`,
	} {
		w := &world{TB: t, root: t.TempDir()}
		path := w.write(w.root+"/user/config.yaml", "\uFEFFship:\r\n\r\n- "+text+"\r\n")
		if _, err := readSettings(w.root+"/user", w.root+"/admin"); err == nil || !strings.HasPrefix(err.Error(), path+":3: "+want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
