package gate

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// One call in sampleEvery is timed.
	sampleEvery = 128
	mostSamples = 512
)

// latencies holds how long some calls took. A process has one gate.
var latencies struct {
	sync.Mutex
	samples []time.Duration
}

// sample returns what to call when a call has been answered or left to wait.
func sample() (done func()) {
	if rand.Uint32()%sampleEvery != 0 {
		return func() {}
	}
	began := time.Now()
	return func() {
		took := time.Since(began)
		latencies.Lock()
		defer latencies.Unlock()
		if len(latencies.samples) < mostSamples {
			latencies.samples = append(latencies.samples, took)
		}
	}
}

// Latencies returns the samples taken since it was last called.
func Latencies() (samples []time.Duration) {
	latencies.Lock()
	defer latencies.Unlock()
	samples, latencies.samples = latencies.samples, nil
	return samples
}
