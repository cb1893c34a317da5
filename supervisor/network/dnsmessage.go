package network

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	dnsHeaderSize  = 12
	dnsClassicSize = 512 // what a client without EDNS can take over UDP
	maxAliases     = 16  // followed in one reply
)

// A query is all that is kept of a client's message.
type query struct {
	header   dnsmessage.Header
	question dnsmessage.Question // as the client spelled it; zero if there was not exactly one
	host     string
	room     int              // the largest datagram that the client can take
	fault    dnsmessage.RCode // why the query cannot be passed on, if so
}

// parseQuery reads a client's message. It fails only where there is no query to reply to.
func parseQuery(message []byte) (query, bool) {
	var p dnsmessage.Parser
	header, err := p.Start(message)
	if err != nil || header.Response {
		return query{}, false
	}
	q := query{header: header}
	questions, err := p.AllQuestions()
	if err != nil || len(questions) != 1 {
		q.fault = dnsmessage.RCodeFormatError
		return q, true
	}
	q.question, q.room = questions[0], offeredRoom(&p)
	var isHost bool
	if q.host, isHost = hostName(q.question.Name.String()); !isHost {
		q.fault = dnsmessage.RCodeNameError
	}
	if header.OpCode != 0 || q.question.Class != dnsmessage.ClassINET || !usualType(q.question.Type) {
		q.fault = dnsmessage.RCodeNotImplemented
	}
	return q, true
}

// offeredRoom reads the size in the EDNS record that may follow the questions.
func offeredRoom(p *dnsmessage.Parser) int {
	if p.SkipAllAnswers() == nil && p.SkipAllAuthorities() == nil {
		if h, err := p.AdditionalHeader(); err == nil && h.Type == dnsmessage.TypeOPT {
			return max(int(h.Class), dnsClassicSize)
		}
	}
	return dnsClassicSize
}

// usualType keeps the type from carrying sixteen bits of the client's choice.
func usualType(t dnsmessage.Type) bool {
	const naptr, sshfp, caa = 35, 44, 257
	switch t {
	case dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeCNAME, dnsmessage.TypeMX, dnsmessage.TypeNS,
		dnsmessage.TypePTR, dnsmessage.TypeSOA, dnsmessage.TypeSRV, dnsmessage.TypeTXT, dnsmessage.TypeSVCB,
		dnsmessage.TypeHTTPS, naptr, sshfp, caa:
		return true
	}
	return false
}

// fresh returns the query that goes upstream. Of the client's it has only the type and the name, without its case.
//
// Preconditions: q has no fault.
func (q query) fresh(id uint16) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(q.host + "."), Type: q.question.Type, Class: dnsmessage.ClassINET}
	return pack(dnsmessage.Header{ID: id, RecursionDesired: true}, question)
}

// emptyReply returns a reply to q that has no records.
func (q query) emptyReply(code dnsmessage.RCode, truncated bool) []byte {
	return pack(dnsmessage.Header{
		ID: q.header.ID, OpCode: q.header.OpCode, RecursionDesired: q.header.RecursionDesired,
		Response: true, RecursionAvailable: true, RCode: code, Truncated: truncated,
	}, q.question)
}

// adopt turns the reply to the fresh query into one to q. Some resolvers vary a name's case and check it in the reply.
func (q query) adopt(message []byte) []byte {
	own := pack(q.header, q.question)
	copy(message, own[:2])
	copy(message[dnsHeaderSize:], own[dnsHeaderSize:])
	return message
}

// pack returns a message with one question, or with none if that cannot be written.
func pack(header dnsmessage.Header, question dnsmessage.Question) []byte {
	message, err := (&dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}).Pack()
	if err != nil {
		message, _ = (&dnsmessage.Message{Header: header}).Pack()
	}
	return message
}

// A reply is a name server's message, with the addresses that it gives for the name in question.
type reply struct {
	message   []byte
	truncated bool
	addresses []netip.Addr
}

// parseReply reads message, if it is a reply to the query sent.
func parseReply(message, sent []byte) (reply, bool) {
	// The name is compared in place, where adopt will overwrite it; its type and class have no case.
	end, nameEnd := len(sent), len(sent)-4
	if len(message) < end || !bytes.Equal(message[:2], sent[:2]) || !bytes.Equal(message[nameEnd:end], sent[nameEnd:]) ||
		!bytes.EqualFold(message[dnsHeaderSize:nameEnd], sent[dnsHeaderSize:nameEnd]) {
		return reply{}, false
	}
	var p dnsmessage.Parser
	header, err := p.Start(message)
	if err != nil || !header.Response {
		return reply{}, false
	}
	questions, err := p.AllQuestions()
	if err != nil || len(questions) != 1 {
		return reply{}, false
	}
	r := reply{message: message, truncated: header.Truncated}
	if !header.Truncated && header.RCode == dnsmessage.RCodeSuccess {
		r.addresses = addressesOf(questions[0].Name, &p)
	}
	return r, true
}

// addressesOf returns the addresses that the answers give for name and its aliases. They may come in any order, and
// records about other names count for nothing.
func addressesOf(name dnsmessage.Name, p *dnsmessage.Parser) []netip.Addr {
	key := func(name dnsmessage.Name) string { return strings.ToLower(name.String()) }
	aliases, addresses := map[string]string{}, map[string][]netip.Addr{}
	for answer, err := p.Answer(); err == nil; answer, err = p.Answer() {
		if answer.Header.Class != dnsmessage.ClassINET {
			continue
		}
		owner := key(answer.Header.Name)
		switch body := answer.Body.(type) {
		case *dnsmessage.CNAMEResource:
			aliases[owner] = key(body.CNAME)
		case *dnsmessage.AResource:
			addresses[owner] = append(addresses[owner], netip.AddrFrom4(body.A))
		case *dnsmessage.AAAAResource:
			addresses[owner] = append(addresses[owner], netip.AddrFrom16(body.AAAA).Unmap())
		}
	}
	var chain []string
	var found []netip.Addr
	for owner := key(name); owner != "" && len(chain) <= maxAliases && !slices.Contains(chain, owner); owner = aliases[owner] {
		chain, found = append(chain, owner), append(found, addresses[owner]...)
	}
	return found
}
