package alert

import (
	"bytes"
	"context"

	"guard/audit/wire"
)

type syslog struct {
	server *wire.Syslog
	writer *wire.SyslogWriter
}

func (s *syslog) send(ctx context.Context, a *alert) (err error) {
	if s.writer == nil {
		if s.writer, err = s.server.Writer(); err != nil {
			return err
		}
	}
	message := wire.Message{Time: a.time, Severity: wire.Warning, Hostname: string(a.Hostname), ID: string(a.Kind), Text: fitted(*a)}
	switch a.Kind {
	case Policy:
		message.Severity = wire.Error
	case Ask, Answer, Quiet:
		message.Severity = wire.Notice
	}
	if err := s.writer.Write(ctx, message); err != nil {
		return passing{error: err}
	}
	return nil
}

// fitted shortens an alert until it fits, since a server would cut its JSON.
func fitted(a alert) []byte {
	const shortest = 32
	for limit := longestField / 2; ; limit /= 2 {
		line := bytes.TrimSpace(a.json())
		if len(line) <= wire.MaxText || limit < shortest {
			return line
		}
		if a.clip(limit); limit == shortest {
			a.Labels = nil
		}
	}
}

func (s *syslog) close() {
	if s.writer != nil {
		_ = s.writer.Close() // nothing more can be done for what was written
	}
}
