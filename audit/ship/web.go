package ship

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"guard/audit/wire"
)

const (
	// patience is how long one request may take.
	patience = time.Minute
	// longestText is the most of one text or list that a database is sent.
	longestText = 4 << 20
	// fullBody is the size at which a request takes no further document.
	fullBody      = 8 << 20
	longestAnswer = 1 << 30
)

// web is what the HTTP destinations share.
type web struct{ client *wire.Client }

// answerError is an unwanted status, with the start of what the server said.
type answerError struct {
	wire.StatusError
	words string
}

func (e *answerError) Error() string {
	return strings.TrimSuffix(e.StatusError.Error()+": "+e.words, ": ")
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*answerError](err); ok {
		return int(answer.StatusError)
	}
	return 0
}

// excerpt makes one short line of a server's words.
func excerpt(words string) string {
	const longest = 400
	return strings.Join(strings.Fields(strings.ToValidUTF8(words[:min(len(words), longest)], "")), " ")
}

// do returns the body of a successful answer.
func (w *web) do(ctx context.Context, r wire.Request, contentType string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r.Header = http.Header{"Content-Type": {contentType}}
	if len(r.Body) > 4096 {
		r.Body = pack(r.Body)
		r.Header.Set("Content-Encoding", "gzip")
	}
	response, err := w.client.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	if response.StatusCode != http.StatusOK {
		return nil, &answerError{wire.StatusError(response.StatusCode), excerpt(string(body[:min(len(body), 4096)]))}
	} else if err != nil {
		return nil, fmt.Errorf("read the answer: %w", err)
	}
	return body, nil
}

func pack(data []byte) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	_, _ = packer.Write(data)                                 // to memory
	_ = packer.Close()
	return packed.Bytes()
}

func (w *web) close() { w.client.Close() }

// refusal is a server's verdict that a request will never do, for what is in it.
type refusal struct{ error }

// inRequests posts items in requests of a bounded size. It halves one that is
// refused, until it has the item that is to blame.
func inRequests[T any](items []T, encode func([]byte, T) []byte, post func([]T, []byte) error, refuse func(T, error) error) error {
	var body []byte
	for len(items) > 0 {
		n := 0
		for body = body[:0]; n < len(items) && len(body) < fullBody; n++ {
			body = encode(body, items[n])
		}
		err := post(items[:n], body)
		if _, refused := errors.AsType[refusal](err); refused || statusOf(err) == http.StatusRequestEntityTooLarge {
			if n == 1 {
				err = refuse(items[0], err)
			} else if err = inRequests(items[:n/2], encode, post, refuse); err == nil {
				err = inRequests(items[n/2:n], encode, post, refuse)
			}
		}
		if err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}
