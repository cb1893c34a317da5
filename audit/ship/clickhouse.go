package ship

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"guard/audit"
	"guard/audit/wire"
)

//go:embed schema/clickhouse.sql
var schema string

func tableSchema(table string) string { return strings.ReplaceAll(schema, "guard_log", table) }

// clickHouse puts no value into a statement: rows are only ever a request's body.
type clickHouse struct {
	web
	table   string
	encoder *audit.DocumentEncoder
}

// ClickHouse's own codes tell errors apart. Its HTTP statuses vary with the version.
const unknownTable = 60

func blamesRow(code int) bool {
	const text, escape, quoted, input, date, dateTime, bound, number, data, size, constraint = 6, 25, 26, 27, 38, 41, 69, 72, 117, 131, 469
	return slices.Contains([]int{text, escape, quoted, input, date, dateTime, bound, number, data, size, constraint}, code)
}

func codeOf(err error) (code int) {
	if answer, ok := errors.AsType[*answerError](err); ok {
		_, rest, _ := strings.Cut(answer.words, "Code: ")
		_, _ = fmt.Sscanf(rest, "%d", &code) // a proxy's answer has none
	}
	return code
}

func (c *clickHouse) send(ctx context.Context, documents []*audit.Document, refuse refuser) error {
	encode := func(out []byte, d *audit.Document) []byte {
		return c.encoder.Append(out, d, audit.Form{Longest: longestText, Columns: true})
	}
	return inRequests(documents, encode, func(_ []*audit.Document, rows []byte) error {
		err := c.insert(ctx, rows)
		if codeOf(err) == unknownTable {
			if err = c.create(ctx); err == nil {
				err = c.insert(ctx, rows)
			}
		}
		if blamesRow(codeOf(err)) {
			return refusal{err}
		}
		return err
	}, refuse)
}

func (c *clickHouse) insert(ctx context.Context, rows []byte) error {
	return c.run(ctx, url.Values{"query": {"INSERT INTO " + c.table + " FORMAT JSONEachRow"}, "input_format_skip_unknown_fields": {"1"}}, rows)
}

func (c *clickHouse) create(ctx context.Context) error {
	for statement := range strings.SplitSeq(strings.TrimSuffix(tableSchema(c.table), ";\n"), ";\n") {
		if err := c.run(ctx, url.Values{}, []byte(statement)); err != nil {
			return fmt.Errorf("create the table, as guard ship --schema prints it: %w", err)
		}
	}
	return nil
}

func (c *clickHouse) run(ctx context.Context, query url.Values, body []byte) error {
	query.Set("wait_end_of_query", "1")
	answer, err := c.do(ctx, wire.Request{Method: http.MethodPost, Query: query, Body: body}, "text/plain")
	if len(answer) > 0 { // an error that came after the status, or some other server
		return &answerError{http.StatusOK, excerpt(string(answer))}
	}
	return err
}
