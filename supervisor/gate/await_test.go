package gate

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestACrowdSharesItsLooks(t *testing.T) {
	const crowd = 300
	done, began := make(chan struct{}), time.Now()
	var looks atomic.Int64
	var watchers sync.WaitGroup
	for range crowd {
		watchers.Go(func() { watch(done, func() bool { return looks.Add(1) < 0 }, nil) })
	}
	for looks.Load() < 3*crowd {
		time.Sleep(time.Millisecond)
	}
	close(done)
	watchers.Wait()
	if took := time.Since(began); took < crowd*time.Millisecond {
		t.Errorf("%d looks in %v", looks.Load(), took)
	}
}
