package fs

import (
	"context"
	"maps"
	"sync"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/icefs/icefs/resolver"
)

// unreadable stands for a listed file that cannot be served.
//
// DuckDB and Hadoop expand a pattern by listing and then calling stat, and silently leave out a name
// whose stat fails. A broken partition would vanish from the answer. So a process that has just
// listed the directory gets a file whose stat works and whose open fails. It has no permissions and
// one byte, because tar and polars pass over an empty file without opening it.
type unreadable struct {
	node
	errno syscall.Errno
}

func (d *dir) lookupUnreadable(ctx context.Context, name string, source resolver.File, errno syscall.Errno, out *fuse.EntryOut) *gofs.Inode {
	// If the inode were new each time, the kernel would look it up twice.
	u, ok := known[*unreadable](&d.Inode, name)
	if !ok || u.errno != errno {
		u = &unreadable{errno: errno}
		d.adopt(ctx, name, source, u, &u.node)
	}
	u.fill(&out.Attr, 0, 1)
	return &u.Inode
}

// Getattr repeats what the lookup gave.
func (u *unreadable) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	u.fill(&out.Attr, 0, 1)
	return 0
}

// Open gives the error that the lookup held back.
func (u *unreadable) Open(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return nil, 0, u.errno
}

// listerMemory is how long after listing a directory a process may still be expanding a pattern.
const listerMemory = 10 * time.Minute

// listers is the processes that listed a directory lately.
type listers struct {
	mutex sync.Mutex
	at    map[int]time.Time
}

func (l *listers) add(pid int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.at == nil {
		l.at = map[int]time.Time{}
	}
	l.at[pid] = time.Now()
}

func (l *listers) has(pid int) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, ok := l.at[pid]
	return ok
}

func (l *listers) sweep() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	maps.DeleteFunc(l.at, func(_ int, at time.Time) bool { return time.Since(at) > listerMemory })
	if len(l.at) == 0 {
		l.at = nil
	}
}
