package ship

import (
	"bytes"
	"context"
	"errors"

	"guard/audit"
	"guard/audit/wire"
)

type syslog struct {
	writer  *wire.SyslogWriter
	encoder *audit.DocumentEncoder
}

func (s *syslog) send(ctx context.Context, documents []*audit.Document, refuse refuser) error {
	messages := make([]wire.Message, 0, len(documents))
	for _, d := range documents {
		m := wire.Message{Time: d.Time, Severity: wire.Info, Hostname: d.Session.Hostname, ID: string(d.Event), Text: s.fitted(d)}
		if d.Refused() || d.Event == audit.Gap {
			m.Severity = wire.Warning
		}
		if m.Text != nil {
			messages = append(messages, m)
		} else if err := refuse(d, errors.New("it does not fit a syslog message")); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.writer.Write(ctx, messages...); err != nil {
		return err
	}
	return s.writer.Confirm(ctx)
}

// fitted shortens a document until it fits, since a server would cut its JSON.
func (s *syslog) fitted(d *audit.Document) []byte {
	for longest := 4096; longest >= 16; longest /= 2 {
		if line := bytes.TrimSpace(s.encoder.Append(nil, d, audit.Form{Longest: longest})); len(line) <= wire.MaxText {
			return line
		}
	}
	return nil
}

func (s *syslog) close() { _ = s.writer.Close() } // what counts has been confirmed
