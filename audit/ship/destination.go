// Package ship copies a state directory's logs to OpenSearch, Elasticsearch,
// ClickHouse and syslog, and reads a fleet's back. It may import audit and wire.
package ship

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"guard/audit"
	"guard/audit/wire"
)

// Destination is a server that logs are copied to, as the settings give it. One
// of OpenSearch, Elasticsearch, ClickHouse and Syslog is set.
type Destination struct {
	OpenSearch    *wire.HTTP   `yaml:"opensearch"`
	Elasticsearch *wire.HTTP   `yaml:"elasticsearch"`
	ClickHouse    *wire.HTTP   `yaml:"clickhouse"`
	Syslog        *wire.Syslog `yaml:"syslog"`
	// Index is what the names of the indexes begin with: guard if empty.
	Index string `yaml:"index"`
	// Table is guard_log if empty.
	Table string `yaml:"table"`
	// Name keeps the cursor when the address changes.
	Name string `yaml:"name"`
	// ReadOnly is for a reviewer, who reads the fleet and ships nothing.
	ReadOnly bool `yaml:"read_only"`

	// File is the settings that name it.
	File string `yaml:"-"`
	// Admin says that those are the admin's.
	Admin bool `yaml:"-"`
}

// UnmarshalYAML implements the form of yaml.Unmarshaler that stays strict about keys.
func (d *Destination) UnmarshalYAML(decode func(any) error) error {
	type destination Destination
	_, err := wire.Decode(decode, (*destination)(d), d.check)
	return err
}

func (d *Destination) check() error {
	servers := 0
	for _, given := range []bool{d.OpenSearch != nil, d.Elasticsearch != nil, d.ClickHouse != nil, d.Syslog != nil} {
		if given {
			servers++
		}
	}
	// These go into paths and statements as they are.
	isNot := func(pattern, text string) bool { return text != "" && !regexp.MustCompile(pattern).MatchString(text) }
	switch {
	case servers != 1:
		return errors.New("a destination has exactly one of opensearch, elasticsearch, clickhouse and syslog")
	case !d.Searchable() && (d.Index != "" || d.ReadOnly):
		return errors.New("index and read_only are for opensearch and elasticsearch")
	case d.ClickHouse == nil && d.Table != "":
		return errors.New("table is for clickhouse")
	case isNot(`^[a-z][a-z0-9_]*$`, d.Index) || len(d.Index) > 100:
		return fmt.Errorf("index %q: use up to 100 lower-case letters, digits and _", d.Index)
	case isNot(`^([A-Za-z_]\w*\.)?[A-Za-z_]\w*$`, d.Table):
		return fmt.Errorf("table %q: write TABLE or DATABASE.TABLE, in letters, digits and _", d.Table)
	case isNot(`^\w[\w.-]*$`, d.Name) || len(d.Name) > 100:
		return fmt.Errorf("name %q: use up to 100 letters, digits, dots, - and _", d.Name)
	case d.Syslog != nil:
		return d.Syslog.Check()
	}
	return d.web().Check()
}

// Searchable reports whether a fleet can be read back from d.
func (d *Destination) Searchable() bool { return d.OpenSearch != nil || d.Elasticsearch != nil }

func (d *Destination) web() *wire.HTTP { return cmp.Or(d.OpenSearch, d.Elasticsearch, d.ClickHouse) }
func (d *Destination) index() string   { return cmp.Or(d.Index, "guard") }
func (d *Destination) table() string   { return cmp.Or(d.Table, "guard_log") }

// Files returns the files that d depends on. A URL that may hold a password
// makes the settings a secret.
func (d *Destination) Files() wire.Files {
	if d.Syslog != nil {
		return d.Syslog.Files()
	}
	files := d.web().Files()
	if strings.ContainsAny(d.web().URL, "@?") {
		files.Secret = append(files.Secret, d.File)
	}
	return files
}

// String names d in messages, in metrics and in the state directory. It holds no
// secret, and does not change with the credentials.
func (d *Destination) String() string {
	var kind, place string
	switch {
	case d.Name != "":
		return d.Name
	case d.Syslog != nil:
		kind, place = "syslog", d.Syslog.Address
	case d.ClickHouse != nil:
		kind, place = "clickhouse", d.table()
	case d.Elasticsearch != nil:
		kind, place = "elasticsearch", d.index()
	default:
		kind, place = "opensearch", d.index()
	}
	if web := d.web(); web != nil {
		if u, err := url.Parse(web.URL); err == nil {
			place += " " + u.Host + strings.TrimSuffix(u.Path, "/") + string(web.URLFile)
		}
	}
	sum := sha256.Sum256([]byte(place))
	return fmt.Sprintf("%s-%x", kind, sum[:4])
}

// Schema returns what guard installs on d, for an admin who does that by hand.
func (d *Destination) Schema() string {
	switch {
	case d.Searchable():
		return indexTemplate(d.index())
	case d.ClickHouse != nil:
		return tableSchema(d.table())
	}
	return ""
}

// A sink delivers to one destination.
type sink interface {
	// send returns nil once the server has all the documents, but for those that it
	// will never take, which go to refuse. They may have been sent before.
	send(ctx context.Context, documents []*audit.Document, refuse refuser) error
	close()
}

// A refuser's error ends the sending.
type refuser func(*audit.Document, error) error

// A catalogue is a sink that also keeps a list of sessions.
type catalogue interface {
	list(context.Context, []*audit.Digest) error
}

func (d *Destination) open() (sink, error) {
	if d.Syslog != nil {
		writer, err := d.Syslog.Writer()
		return &syslog{writer, audit.NewDocumentEncoder()}, err
	}
	client, err := d.web().Client()
	if d.ClickHouse != nil {
		return &clickHouse{web: web{client: client}, table: d.table(), encoder: audit.NewDocumentEncoder()}, err
	}
	return &openSearch{web: web{client: client}, index: d.index(), encoder: audit.NewDocumentEncoder()}, err
}
