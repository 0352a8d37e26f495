package fs

import (
	"context"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/icefs/icefs/internal/proc"
)

// signalPoll is how often a slow request looks at its caller's signals.
const signalPoll = 20 * time.Millisecond

// begin returns the context to serve a request under, and the function that ends it.
//
// The kernel interrupts a request for any signal, and never restarts it. Few programs expect EINTR
// from a file when a child exits or a window is resized, so the context ends only for a signal
// that is meant to stop the caller. It is also safe to keep: go-fuse reuses its own.
func begin(request context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	interrupted, tid := request.Done(), thread(request)
	// A timer, so that a quick request costs no goroutine.
	timer := time.AfterFunc(signalPoll, func() {
		select {
		case <-ctx.Done():
			return
		case <-interrupted:
		}
		// The kernel tells of the first signal only, and Ctrl-C may be the second.
		for ctx.Err() == nil && !proc.AskedToStop(tid) {
			time.Sleep(signalPoll)
		}
		cancel()
	})
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

// thread returns the id of the thread that made a request, or 0 if we cannot see it.
func thread(request context.Context) int {
	if caller, ok := fuse.FromContext(request); ok {
		return int(caller.Pid)
	}
	return 0
}

// processes remembers, briefly because ids are reused, which process each thread belongs to.
type processes struct {
	byThread sync.Map
}

type knownProcess struct {
	pid   int
	until time.Time
}

// of returns the process that made a request, or 0 if we cannot see it.
func (p *processes) of(request context.Context) int {
	tid, now := thread(request), time.Now()
	if value, ok := p.byThread.Load(tid); ok {
		if known := value.(knownProcess); now.Before(known.until) {
			return known.pid
		}
	}
	pid := proc.Process(tid)
	if pid == 0 {
		// Without /proc, as on macOS, the kernel's id is the best that there is.
		pid = tid
	}
	p.byThread.Store(tid, knownProcess{pid, now.Add(time.Second)})
	return pid
}

func (p *processes) sweep() { p.byThread.Clear() }
