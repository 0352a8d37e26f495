package fs

import (
	"testing"
	"time"
)

const (
	testLink = "/db/t/current"
	testFile = "/db/t/snapshots/1/data.parquet"
)

func TestHowLongAPinLasts(t *testing.T) {
	// query reads a file and then rests, for the given time in all.
	query := func(total, rest time.Duration) func(*pins, func(time.Duration)) {
		return func(p *pins, pass func(time.Duration)) {
			for range total / rest {
				p.hold(7, testFile).release()
				pass(rest)
			}
		}
	}
	holdFor := func(pid int, path string, held, after time.Duration) func(*pins, func(time.Duration)) {
		return func(p *pins, pass func(time.Duration)) {
			open := p.hold(pid, path)
			pass(held)
			p.sweep()
			open.release()
			pass(after)
		}
	}
	poll := func(every time.Duration) func(*pins, func(time.Duration)) {
		return func(p *pins, pass func(time.Duration)) {
			for range 3 * time.Second / every {
				pass(every)
				p.target(7, testLink)
			}
		}
	}
	for _, c := range []struct {
		name   string
		do     func(p *pins, pass func(time.Duration))
		pinned bool
	}{
		{"just under 2 s after the last close", holdFor(7, testFile, 30*time.Second, 1999*time.Millisecond), true},
		{"2 s after the last close", holdFor(7, testFile, 30*time.Second, 2*time.Second), false},
		{"a file that stays open", func(p *pins, pass func(time.Duration)) { p.hold(7, testFile); pass(time.Hour); p.sweep() }, true},
		{"another process's file", holdFor(8, testFile, 3*time.Second, 0), false},
		{"a file of another snapshot", holdFor(7, "/db/t/snapshots/12/data.parquet", 3*time.Second, 0), false},
		{"queries for 50 s", query(50*time.Second, time.Second), true},
		{"queries for 60 s", query(60*time.Second, 10*time.Millisecond), false},
		{"a walk that only resolves the link", poll(time.Millisecond), true},
		{"a program that polls the link", poll(50 * time.Millisecond), false},
		{"its own commit", func(p *pins, _ func(time.Duration)) { p.hold(7, testFile); p.releaseLinks(7, "/db/t") }, false},
		{"its commit to another table", func(p *pins, _ func(time.Duration)) { p.releaseLinks(7, "/db/t2") }, true},
		{"another process's commit", func(p *pins, _ func(time.Duration)) { p.releaseLinks(8, "/db/t") }, true},
		{"expiry of the snapshot", func(p *pins, _ func(time.Duration)) { p.releaseTarget("/db/t/snapshots/1") }, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			now := time.Unix(1e9, 0)
			p := newPins(func() time.Time { return now })
			p.pin(7, testLink, "snapshots/1")
			c.do(p, func(d time.Duration) { now = now.Add(d) })
			if got := p.pin(7, testLink, "snapshots/2"); (got == "snapshots/1") != c.pinned {
				t.Errorf("the link leads to %s", got)
			}
		})
	}
}
