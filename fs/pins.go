package fs

import (
	"maps"
	"path"
	"strings"
	"sync"
	"time"
)

const (
	// pinGrace is how long a pin outlasts the last use of its target.
	pinGrace = 2 * time.Second
	// pinLimit is the age past which only an open file keeps a pin.
	pinLimit = 60 * time.Second
	// pinFade is the time before pinLimit over which the grace shrinks to nothing. A process that
	// never rests then loses its pin in a pause between queries, not at a random moment.
	pinFade = 10 * time.Second
	// pinBurst is the gap under which reading the link counts as use. A walk over names that the
	// kernel has cached shows us nothing else, while a program that polls the link is slower.
	pinBurst = 2 * time.Millisecond
)

// pins gives each process a steady answer for the links that move, so that a query which resolves
// current once for each file reads one snapshot.
type pins struct {
	now       func() time.Time
	mutex     sync.Mutex
	byProcess map[int]map[string]*pin // then by the link's path
}

type pin struct {
	target string
	// root is the target as a path from the mount's root.
	root             string
	made, used, read time.Time
	holds            int
}

func newPins(now func() time.Time) *pins {
	return &pins{now: now, byProcess: map[int]map[string]*pin{}}
}

func (p *pin) alive(now time.Time) bool {
	left := pinLimit - now.Sub(p.made)
	return p.holds > 0 || now.Sub(p.used) < min(pinGrace, left/(pinFade/pinGrace))
}

// target returns what the link is pinned to for this process.
func (p *pins) target(pid int, link string) (string, bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	found, now := p.byProcess[pid][link], p.now()
	if found == nil || !found.alive(now) {
		return "", false
	}
	if now.Sub(found.read) < pinBurst {
		found.used = now
	}
	found.read = now
	return found.target, true
}

// pin pins the link, unless another thread of the process just did, and returns the target that holds.
func (p *pins) pin(pid int, link, target string) string {
	// Callers in other PID namespaces all look alike, and would keep each other in the past.
	if pid == 0 {
		return target
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	now := p.now()
	if found := p.byProcess[pid][link]; found != nil && found.alive(now) {
		return found.target
	}
	if p.byProcess[pid] == nil {
		p.byProcess[pid] = map[string]*pin{}
	}
	p.byProcess[pid][link] = &pin{target: target, root: path.Join(path.Dir(link), target), made: now, used: now, read: now}
	return target
}

// heldPins is the pins that one open file or one request keeps alive.
type heldPins struct {
	owner *pins
	pins  []*pin
}

// hold keeps alive the process's pins whose target contains this path.
func (p *pins) hold(pid int, path string) heldPins {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	held, now := heldPins{owner: p}, p.now()
	for _, pin := range p.byProcess[pid] {
		if within(path, pin.root) && pin.alive(now) {
			pin.holds++
			held.pins = append(held.pins, pin)
		}
	}
	return held
}

func (h heldPins) release() {
	if len(h.pins) == 0 {
		return
	}
	h.owner.mutex.Lock()
	defer h.owner.mutex.Unlock()
	for _, pin := range h.pins {
		pin.holds--
		pin.used = h.owner.now()
	}
}

// releaseLinks drops a process's pins of the links under dir, after it committed there.
func (p *pins) releaseLinks(pid int, dir string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maps.DeleteFunc(p.byProcess[pid], func(link string, _ *pin) bool { return within(link, dir) })
}

// releaseTarget drops everyone's pins to a directory that no longer exists.
func (p *pins) releaseTarget(root string) {
	p.drop(func(pin *pin) bool { return pin.root == root })
}

func (p *pins) sweep() {
	now := p.now()
	p.drop(func(pin *pin) bool { return !pin.alive(now) })
}

func (p *pins) drop(unwanted func(*pin) bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for pid, links := range p.byProcess {
		maps.DeleteFunc(links, func(_ string, pin *pin) bool { return unwanted(pin) })
		if len(links) == 0 {
			delete(p.byProcess, pid)
		}
	}
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
