package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// quietStart keeps a command that ends at once from flashing a bar.
const quietStart = 500 * time.Millisecond

// progress draws one bar per stage of a long command, on a terminal only.
type progress struct {
	visible bool
	started time.Time

	mu    sync.Mutex
	stage string
	bar   *progressbar.ProgressBar
}

func newProgress() *progress {
	return &progress{visible: term.IsTerminal(int(os.Stderr.Fd())), started: time.Now()}
}

// report is safe for concurrent use. A total of zero or less is unknown.
func (p *progress) report(stage string, done, total int64) {
	if !p.visible || time.Since(p.started) < quietStart {
		return
	}
	if total <= 0 {
		total = -1
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || stage != p.stage || total != p.bar.GetMax64() {
		p.erase()
		p.stage = stage
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(stage),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0))
	}
	_ = p.bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
}

// clear takes the bar off the screen, so that results can be printed.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}

func (p *progress) erase() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
