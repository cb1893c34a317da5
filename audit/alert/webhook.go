package alert

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"guard/audit/wire"
)

type webhook struct {
	server *wire.HTTP
	body   func(*alert) []byte
	client *wire.Client
}

func (w *webhook) send(ctx context.Context, a *alert) (err error) {
	if w.client == nil {
		if w.client, err = w.server.Client(); err != nil {
			return err
		}
	}
	response, err := w.client.Do(ctx, wire.Request{Method: http.MethodPost, Header: http.Header{"Content-Type": {"application/json"}}, Body: w.body(a)})
	if err != nil {
		// Some services put the secret in the host's name.
		return passing{error: errors.New(strings.ReplaceAll(err.Error(), w.client.Host(), "HOST"))}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection is kept
	switch status := wire.StatusError(response.StatusCode); {
	case status/100 == 2:
		return nil
	case status.Passing():
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return passing{status, time.Duration(seconds) * time.Second}
	default:
		return status
	}
}

func (w *webhook) close() {
	if w.client != nil {
		w.client.Close()
	}
}
