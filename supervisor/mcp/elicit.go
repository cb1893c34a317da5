package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/service"
	"guard/supervisor/terminal"
)

// From this version of the protocol a server sends no requests. It ends the call
// with its question, and the client makes the call again with the answer:
//
//	call -> begin -> Request -> Ask --question--> follow -> "input required"
//	call + answer -> resume --answer--> Ask -> Request --receipt--> follow -> result
//
// So an order waits apart from any one call.
const roundTripVersion = "2026-07-28"

const answerField = "answer"

func canElicit(call *sdk.CallToolRequest) bool {
	c := call.ClientCapabilities()
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

// inquiries are the orders whose questions are with the client, by their tokens.
type inquiries struct{ open sync.Map }

// inquiry is one order on its way to a human. It is its desk's Asker.
type inquiry struct {
	token     string
	questions chan *sdk.ElicitParams
	answers   chan *sdk.ElicitResult
	cancel    context.CancelFunc
	// done is closed once receipt and err are set.
	done    chan struct{}
	receipt service.Receipt
	err     error
}

func (all *inquiries) begin(ctx context.Context, counter *service.Counter, o service.Order) *inquiry {
	ctx, cancel := context.WithCancel(ctx)
	q := &inquiry{
		token: rand.Text(), questions: make(chan *sdk.ElicitParams), answers: make(chan *sdk.ElicitResult, 1),
		cancel: cancel, done: make(chan struct{}),
	}
	counter.Desk.Mode, counter.Desk.Asker = approval.Prompt, q
	all.open.Store(q.token, q)
	go func() {
		defer cancel()
		q.receipt, q.err = counter.Request(ctx, o)
		close(q.done)
		// It may have ended otherwise while the question is still on the screen.
		time.AfterFunc(time.Hour, func() { all.open.Delete(q.token) })
	}()
	return q
}

// resume hands over the answer that a call brings. That is for the order that was
// shown, whatever the call's arguments are now.
func (all *inquiries) resume(call *sdk.CallToolRequest) (*inquiry, error) {
	found, _ := all.open.LoadAndDelete(call.Params.RequestState)
	q, waits := found.(*inquiry)
	if !waits {
		return nil, errors.New("that question is over, or was never put; call ops_approve again")
	}
	answer, _ := call.Params.InputResponses[answerField].(*sdk.ElicitResult)
	q.answers <- answer
	return q, nil
}

// follow waits for the receipt, or for a question that the client must be given.
func (q *inquiry) follow(ctx context.Context, call *sdk.CallToolRequest) (service.Receipt, *sdk.CallToolResult, error) {
	ctx, dismiss := context.WithCancel(ctx)
	defer dismiss()
	for {
		select {
		case <-q.done:
			return q.receipt, nil, q.err
		case <-ctx.Done():
			q.cancel()
			return service.Receipt{}, nil, ctx.Err()
		case question := <-q.questions:
			if call.ProtocolVersion() >= roundTripVersion {
				return service.Receipt{}, &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{answerField: question}, RequestState: q.token}, nil
			}
			// The SDK would do this, but turn a failure into a protocol error.
			go func() {
				answer, _ := call.Session.Elicit(ctx, question)
				q.answers <- answer
			}()
		}
	}
}

// Ask implements approval.Asker. An error leaves the request waiting.
func (q *inquiry) Ask(ctx context.Context, question terminal.Question) (rune, error) {
	// Each ops_exec is a session of its own, so a grant for this one would be of no use.
	const forSession = 's'
	question.Choices = slices.DeleteFunc(question.Choices, func(c terminal.Choice) bool { return c.Key == forSession })
	select {
	case q.questions <- elicitation(&question):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	select {
	case answer := <-q.answers:
		return keyOf(&question, answer)
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func keyOf(question *terminal.Question, answer *sdk.ElicitResult) (rune, error) {
	if answer != nil && answer.Action == "decline" {
		return question.No, nil
	}
	for _, choice := range question.Choices {
		if answer != nil && answer.Action == "accept" && answer.Content[answerField] == audit.Printable(choice.Label) {
			return choice.Key, nil
		}
	}
	return 0, errors.New("no answer")
}

// form is the schema of an answer: one choice, with no default, so that a client
// that accepts unasked grants nothing.
type form struct {
	Type       string           `json:"type"`
	Properties map[string]field `json:"properties"`
	Required   []string         `json:"required"`
}

type field struct {
	Type        string   `json:"type"`
	Title       string   `json:"title"`
	Description string   `json:"description"`
	Enum        []string `json:"enum"`
}

// elicitation cuts nothing short, since a human approves by it. Each row is one
// line, so that the agent's text cannot pass for a row of guard's.
func elicitation(question *terminal.Question) *sdk.ElicitParams {
	// Claude Code shows three lines, so what a yes would let run comes first.
	rank := func(row terminal.Row) int {
		if row.Warning {
			row.Label = "Warning"
		}
		return -slices.Index([]string{"Target", "Risk", "Undone by", "Warning", "Run"}, row.Label)
	}
	lines := []string{"guard: " + audit.Printable(question.Title)}
	for _, row := range slices.SortedStableFunc(slices.Values(question.Rows), func(a, b terminal.Row) int { return rank(a) - rank(b) }) {
		lines = append(lines, row.Label+": "+audit.Printable(row.Text))
	}
	choices := field{Type: "string", Title: "Allow", Description: "If a line is cut, read `guard requests` first."}
	for _, choice := range question.Choices {
		choices.Enum = append(choices.Enum, audit.Printable(choice.Label))
	}
	return &sdk.ElicitParams{
		Mode: "form", Message: strings.Join(lines, "\n"),
		RequestedSchema: form{"object", map[string]field{answerField: choices}, []string{answerField}},
	}
}
