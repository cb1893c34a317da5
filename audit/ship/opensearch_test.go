package ship

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"guard/audit/wire"
)

// A real server cannot be made to put off chosen items. make test-ship has the rest.
func TestOnlyWhatWasPutOffIsSentAgain(t *testing.T) {
	var requests []string
	f := newFixture(t, t.TempDir())
	f.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/_bulk" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		body := io.Reader(r.Body)
		if r.Header.Get("Content-Encoding") == "gzip" {
			body, _ = gzip.NewReader(body)
		}
		var ids, items []string
		for lines := json.NewDecoder(body); lines.More(); {
			var action map[string]struct {
				ID string `json:"_id"`
			}
			_, _ = lines.Decode(&action), lines.Decode(new(json.RawMessage))
			_, id, _ := strings.Cut(action["create"].ID, ":")
			outcome := `"status":201`
			switch {
			case id == "1":
				outcome = `"status":409`
			case id == "2" && len(requests) == 0, id == "4" && len(requests) == 0:
				outcome = `"status":429,"error":{"type":"rejected_execution_exception"}`
			case id == "3":
				outcome = `"status":400,"error":{"type":"document_parsing_exception","reason":"no"}`
			}
			ids, items = append(ids, id), append(items, `{"create":{`+outcome+`}}`)
		}
		requests = append(requests, strings.Join(ids, " "))
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
	})
	f.session("a", 3)
	status := Drain(t.Context(), f.dir, []Destination{*f.to})[0]
	if got := strings.Join(requests, ","); got != "1 2 3 4 5,2 4,3:gap," || status.Gaps != 1 || status.Pending != 0 || status.Failure != "" {
		t.Errorf("requests %q, %+v", got, status)
	}
}

func (f *fixture) serve(t *testing.T, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	f.to = &Destination{OpenSearch: &wire.HTTP{URL: server.URL}}
}

func TestSomeOtherServersSuccessIsNoReceipt(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Please log in") })
	f.session("a", 1)
	for _, status := range Drain(t.Context(), f.dir, []Destination{*f.to, {ClickHouse: f.to.OpenSearch}}) {
		if status.Pending != 3 || status.Failure == "" {
			t.Errorf("%+v", status)
		}
	}
}
