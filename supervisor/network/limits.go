package network

import (
	"sync"
	"time"
)

// What the tree can make guard hold. A query over the limit is dropped, and its resolver tries again; a connection
// over the limit is closed.
const (
	maxQueries            = 1024 // in progress over UDP
	maxProgramQueries     = 128
	maxConnections        = 1024 // to the proxy, and to name servers over TCP
	maxProgramConnections = 256

	maxQuerySize  = 4 << 10
	maxHeaderSize = 64 << 10 // of a request to the proxy, and of its answer

	maxLearned         = 32 << 10 // pairs of address and look-up in each of two generations
	maxNamesPerAddress = 32
	maxRefusals        = 1024
)

// How long things may take. An open tunnel has no limit, as it has none without guard.
const (
	lookupTimeout  = 10 * time.Second // for a name server's reply, and for a whole query over TCP
	dialTimeout    = 30 * time.Second
	requestTimeout = 2 * time.Minute  // from the previous answer to the end of a request's header
	stallTimeout   = 15 * time.Minute // without progress in a body or an answer
	lingerTimeout  = time.Second      // for a client to take its last answer
	refusalMemory  = 2 * time.Second  // how long a refusal stands for the rest of a resolver's attempts
	recheckAfter   = time.Second      // between two looks at a file
)

// A quota bounds the work in progress, also for each program so that one cannot starve the others.
type quota struct {
	each, all int

	mu    sync.Mutex
	held  map[uint64]int
	total int
}

// start runs work in a new goroutine, unless the quota is used up.
func (q *quota) start(program uint64, work func()) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.total >= q.all || q.held[program] >= q.each {
		return false
	}
	if q.held == nil {
		q.held = map[uint64]int{}
	}
	q.held[program]++
	q.total++
	go func() {
		defer q.release(program)
		work()
	}()
	return true
}

func (q *quota) release(program uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.held[program]--; q.held[program] == 0 {
		delete(q.held, program)
	}
}
