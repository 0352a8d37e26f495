package cache

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// ring is the memory tier for entries that come in bulk. They lie end to end in
// one mapping outside the Go heap and the newest overwrite the oldest, so that
// streaming through it allocates nothing and gives the collector no work.
type ring struct {
	capacity int

	mu      sync.RWMutex
	memory  []byte // mapped at the first put
	head    int    // where the next entry goes
	used    int
	entries map[entryKey]*ringEntry
	order   []*ringEntry // oldest first
	saved   int          // how many of those have been offered to the disk
}

type ringEntry struct {
	key          entryKey
	offset, size int
	onDisk       bool
}

// space is never small, which bounds the number of entries too.
func (e *ringEntry) space() int { return max(e.size, 4096) }

func newRing(capacity int64) *ring {
	return &ring{capacity: int(capacity), entries: map[entryKey]*ringEntry{}}
}

func (r *ring) size() int64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return int64(r.used)
}

func (r *ring) view(key entryKey, use func([]byte)) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	e, ok := r.entries[key]
	if ok {
		use(r.memory[e.offset:][:e.size:e.size])
	}
	return ok
}

// put copies data in, and reports whether it did.
func (r *ring) put(key entryKey, data []byte, onDisk bool) bool {
	e := &ringEntry{key: key, size: len(data), onDisk: onDisk}
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.space() > r.capacity/2 || !r.mapMemory() {
		return false
	}
	if r.head+e.space() > r.capacity {
		r.evict(r.head, r.capacity)
		r.head = 0
	}
	e.offset = r.head
	r.head += e.space()
	r.evict(e.offset, r.head)
	copy(r.memory[e.offset:], data)
	r.entries[key] = e
	r.order = append(r.order, e)
	r.used += e.space()
	return true
}

// evict drops the entries that start in a range just ahead of the newest.
func (r *ring) evict(from, to int) {
	for len(r.order) > 0 && r.order[0].offset >= from && r.order[0].offset < to {
		e := r.order[0]
		if r.entries[e.key] == e {
			delete(r.entries, e.key)
		}
		r.order[0] = nil
		r.order, r.used, r.saved = r.order[1:], r.used-e.space(), max(r.saved-1, 0)
	}
}

// nextUnsaved copies out the oldest entry that is not yet on disk.
func (r *ring) nextUnsaved(buffer []byte) (entryKey, []byte, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.saved < len(r.order) {
		e := r.order[r.saved]
		if r.saved++; !e.onDisk {
			return e.key, append(buffer[:0], r.memory[e.offset:][:e.size]...), true
		}
	}
	return entryKey{}, buffer, false
}

func (r *ring) mapMemory() bool {
	if r.memory == nil {
		memory, err := unix.Mmap(-1, 0, r.capacity, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			return false
		}
		preferHugePages(memory)
		r.memory = memory
		// Every use of the memory holds r's lock, and so keeps r reachable.
		runtime.AddCleanup(r, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	}
	return true
}
