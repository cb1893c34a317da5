package ship

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"guard/audit"
	"guard/audit/wire"
)

//go:embed schema/opensearch.json
var template string

func indexTemplate(index string) string {
	return strings.ReplaceAll(template, `"guard-`, `"`+index+"-")
}

// The kinds of index. A session is all in those of the day and month of its start,
// so sending a record again finds the first copy, and retention drops sessions whole.
const (
	logIndex     = "-log-"
	sessionIndex = "-sessions-"
)

// openSearch uses only what Elasticsearch has too.
type openSearch struct {
	web
	index    string
	encoder  *audit.DocumentEncoder
	prepared bool
}

// prepare installs the template unless there is one, which an admin may have tuned.
func (o *openSearch) prepare(ctx context.Context) error {
	if o.prepared {
		return nil
	}
	request := wire.Request{Method: http.MethodGet, Path: "_index_template/" + o.index}
	_, err := o.do(ctx, request, "application/json")
	switch statusOf(err) {
	case http.StatusForbidden:
		err = nil // an account that may only write relies on the admin's
	case http.StatusNotFound:
		request.Method, request.Body = http.MethodPut, []byte(indexTemplate(o.index))
		if _, err = o.do(ctx, request, "application/json"); err != nil {
			err = fmt.Errorf("install the index template, which guard ship --schema prints: %w", err)
		}
	}
	o.prepared = err == nil
	return err
}

// laneSize is the most documents in one of the requests that go at once. A server
// gives each request one thread for each shard, and an index has one shard by default.
const laneSize = batchSize / 4

func (o *openSearch) send(ctx context.Context, documents []*audit.Document, refuse refuser) error {
	if err := o.prepare(ctx); err != nil {
		return err
	}
	var mu sync.Mutex // for the encoder, the documents' processes and refuse
	encode := func(out []byte, d *audit.Document) []byte {
		mu.Lock()
		defer mu.Unlock()
		return o.create(out, d)
	}
	refuseOne := func(d *audit.Document, why error) error {
		mu.Lock()
		defer mu.Unlock()
		return refuse(d, why)
	}
	lanes := slices.Collect(slices.Chunk(documents, laneSize))
	errs := make([]error, len(lanes))
	var group sync.WaitGroup
	for i, lane := range lanes {
		group.Go(func() { errs[i] = bulk(ctx, o, lane, refuseOne, encode) })
	}
	group.Wait()
	return cmp.Or(errs...)
}

// create never replaces, so that no host can change what has been shipped.
func (o *openSearch) create(out []byte, d *audit.Document) []byte {
	id := fmt.Sprint(d.Key, ":", d.Seq)
	if d.StandIn {
		id += ":gap"
	}
	out = fmt.Appendf(out, `{"create":{"_index":"%s","_id":%s}}`+"\n", o.index+logIndex+d.Key.Start().Format("2006.01.02"), quoted(id))
	return o.encoder.Append(out, d, audit.Form{Longest: longestText})
}

// list uses a version, so that a host's late request cannot undo a newer one.
func (o *openSearch) list(ctx context.Context, digests []*audit.Digest) error {
	if err := o.prepare(ctx); err != nil {
		return err
	}
	within := func(longest int) func([]byte, *audit.Digest) []byte {
		return func(out []byte, d *audit.Digest) []byte {
			out = fmt.Appendf(out, `{"index":{"_index":"%s","_id":%s,"version":%d,"version_type":"external_gte"}}`+"\n",
				o.index+sessionIndex+d.Key.Start().Format("2006.01"), quoted(string(d.Key)), d.Seq)
			return o.encoder.AppendDigest(out, d, audit.Form{Longest: longest})
		}
	}
	return bulk(ctx, o, digests, func(d *audit.Digest, _ error) error {
		return bulk(ctx, o, []*audit.Digest{d}, func(_ *audit.Digest, err error) error { return err }, within(shortText))
	}, within(longestText))
}

func quoted(id string) []byte {
	text, _ := json.Marshal(id) // any string will do
	return text
}

// outcome is the bulk API's answer for one item.
type outcome struct {
	Status int
	Error  struct{ Type, Reason string }
}

func (o *outcome) err() error {
	return &answerError{wire.StatusError(o.Status), excerpt(o.Error.Type + ": " + o.Error.Reason)}
}

// blamesItem tells a bad document from a closed index or a cluster that is out
// of shards, which have the status 400 too.
func (o *outcome) blamesItem() bool {
	switch o.Error.Type {
	case "mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception", "mapper_exception", "parse_exception":
		return true
	}
	return o.Error.Type == "illegal_argument_exception" && strings.Contains(o.Error.Reason, "field")
}

// bulk sends again only the items that a busy server has put off, for as long
// as it takes some each time.
func bulk[T any](ctx context.Context, o *openSearch, items []T, refuse func(T, error) error, encode func([]byte, T) []byte) error {
	for len(items) > 0 {
		var again []T
		var why error
		err := inRequests(items, encode, func(items []T, body []byte) error {
			outcomes, err := o.post(ctx, body, len(items))
			for i := 0; i < len(outcomes) && err == nil; i++ {
				switch outcome := &outcomes[i]; {
				case outcome.Status/100 == 2 || outcome.Status == http.StatusConflict: // it is there
				case outcome.blamesItem():
					err = refuse(items[i], outcome.err())
				default:
					again, why = append(again, items[i]), outcome.err()
				}
			}
			return err
		}, refuse)
		if err != nil {
			return err
		} else if len(again) == len(items) || len(again) > 0 && !sleep(ctx, 200*time.Millisecond) {
			return why
		}
		items = again
	}
	return nil
}

func (o *openSearch) post(ctx context.Context, body []byte, items int) ([]outcome, error) {
	query := url.Values{"filter_path": {"items.*.status,items.*.error.type,items.*.error.reason"}}
	data, err := o.do(ctx, wire.Request{Method: http.MethodPost, Path: "_bulk", Query: query, Body: body}, "application/x-ndjson")
	if err != nil {
		return nil, err
	}
	var answer struct {
		Items []struct{ Create, Index outcome }
	}
	if json.Unmarshal(data, &answer) != nil || len(answer.Items) != items {
		return nil, errors.New("the answer is not that of the bulk API; check the URL")
	}
	outcomes := make([]outcome, items)
	for i, item := range answer.Items {
		if outcomes[i] = item.Create; item.Index.Status != 0 {
			outcomes[i] = item.Index
		}
	}
	return outcomes, nil
}
