package network

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// nameServer reports whether to is a name server of resolv.conf, and returns it with the zone that is given there.
func (n *Network) nameServer(to netip.AddrPort) (netip.AddrPort, bool) {
	if to.Port() == n.dnsPort {
		for _, server := range n.resolver.get().servers {
			if plain(server) == plain(to.Addr()) {
				return netip.AddrPortFrom(server, n.dnsPort), true
			}
		}
	}
	return to, false
}

// serveQueries answers the queries on a connection, one after another.
func (n *Network) serveQueries(conn net.Conn, c Client, server netip.AddrPort) {
	for {
		_ = conn.SetReadDeadline(time.Now().Add(lookupTimeout))
		message, err := readMessage(conn, TCP, maxQuerySize)
		if err != nil {
			return
		}
		reply := n.answer(message, c, TCP, server)
		_ = conn.SetWriteDeadline(time.Now().Add(lookupTimeout))
		if reply == nil || writeMessage(conn, TCP, reply) != nil {
			return
		}
	}
}

// answer returns the reply to a client's message, or nil if it deserves none.
func (n *Network) answer(message []byte, c Client, t Transport, server netip.AddrPort) []byte {
	q, ok := parseQuery(message)
	if !ok {
		return nil
	}
	if q.fault != dnsmessage.RCodeSuccess {
		return q.emptyReply(q.fault, false)
	}
	if !n.mayLookUp(c, q) {
		return q.emptyReply(dnsmessage.RCodeNameError, false)
	}
	r, err := n.exchange(t, server, q)
	if err == nil && r.truncated && t == UDP {
		r, err = n.exchange(TCP, server, q)
	}
	if err != nil {
		return q.emptyReply(dnsmessage.RCodeServerFailure, false)
	}
	for _, addr := range r.addresses {
		n.learned.add(addr, lookup{q.host, c.Program()})
	}
	if t == UDP && len(r.message) > q.room {
		return q.emptyReply(dnsmessage.RCodeSuccess, true)
	}
	return q.adopt(r.message)
}

// exchange puts q's question to server, from a new socket and with a new id so that a reply is hard to forge.
func (n *Network) exchange(t Transport, server netip.AddrPort, q query) (reply, error) {
	conn, release, err := n.dial(t, server)
	if err != nil {
		return reply{}, err
	}
	defer release()
	_ = conn.SetDeadline(time.Now().Add(lookupTimeout))

	var id [2]byte
	rand.Read(id[:])
	sent := q.fresh(binary.BigEndian.Uint16(id[:]))
	if err := writeMessage(conn, t, sent); err != nil {
		return reply{}, err
	}
	limit := maxQuerySize // ample, since the query offers no more than the classic size
	if t == TCP {
		limit = 1<<16 - 1
	}
	for {
		message, err := readMessage(conn, t, limit)
		if err != nil {
			return reply{}, err
		}
		if r, ok := parseReply(message, sent); ok {
			return r, nil
		}
	}
}

// readMessage reads one message of at most limit bytes. Over TCP its size comes first.
func readMessage(conn io.Reader, t Transport, limit int) ([]byte, error) {
	if t == UDP {
		message := make([]byte, limit)
		size, err := conn.Read(message)
		return message[:size], err
	}
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if int(size) > limit {
		return nil, errors.New("DNS message too large")
	}
	message := make([]byte, size)
	_, err := io.ReadFull(conn, message)
	return message, err
}

func writeMessage(conn io.Writer, t Transport, message []byte) error {
	if t == TCP {
		message = append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
	}
	_, err := conn.Write(message)
	return err
}
