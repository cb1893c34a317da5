package alert

import (
	"fmt"
	"strings"

	"guard/audit"
)

type slackPayload struct {
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	Markup      bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

// slackMessage puts the tree's words only in plain_text blocks. Slack and its
// look-alikes find links and mentions in the top-level text, whatever they are told.
func slackMessage(a *alert) []byte {
	who := fmt.Sprintf("%s on %s", a.User, a.Hostname)
	payload := slackPayload{Text: slackEscape(fmt.Sprintf("guard %s (%s)", a.title(), who))}
	add := func(label string, value audit.Text) {
		if value != "" {
			payload.Blocks = append(payload.Blocks, slackBlock{"section", slackText{Type: "plain_text", Text: slackEscape(label + string(value))}})
		}
	}
	add("guard: ", audit.Text(a.sentence()))
	add("During: ", a.During)
	add("To approve, run there: ", a.Approve)
	add("", audit.Text(strings.TrimSuffix(fmt.Sprintf("%s, session %s, in %s", who, a.SessionID, a.Workspace), ", in ")))
	if a.Dropped > 0 {
		add("Not delivered before this one: ", audit.Text(countAlerts(a.Dropped)))
	}
	return encode(&payload)
}

func slackEscape(text string) string {
	const longest = 2990 // Slack refuses a block of over 3,000 characters
	return audit.Clip(strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(audit.Printable(text)), longest)
}
