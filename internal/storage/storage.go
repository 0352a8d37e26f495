// Package storage reads and writes the files of a table: ranged reads, whole
// writes and conditional writes. It holds the interface and the local store;
// package s3store adds S3.
//
// A read gives every byte that was asked for or an error, never fewer. A file
// appears under its name whole or not at all. Errors name the location.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"
)

var (
	// ErrTooLarge reports a file past the limit given to ReadAll.
	ErrTooLarge = errors.New("file is too large")
	// ErrUnauthenticated is an fs.ErrPermission whose cause is missing or
	// expired credentials, rather than a decision about what was asked for.
	ErrUnauthenticated = fmt.Errorf("%w (not authenticated)", fs.ErrPermission)
)

// Info describes a file or a folder.
type Info struct {
	Location string
	Size     int64
	ModTime  time.Time
	Dir      bool
	// ETag changes with the content. Only an object store has one.
	ETag string
}

// Store is a place that holds files. Locations are URLs or absolute paths as
// table metadata records them, and are never percent-decoded. A missing file
// is fs.ErrNotExist and a forbidden one fs.ErrPermission. A Store is safe for
// concurrent use.
type Store interface {
	// ReadAll returns a whole file, or ErrTooLarge if it has over limit bytes.
	ReadAll(ctx context.Context, location string, limit int64) ([]byte, error)
	// ReadAt fills p from off. A file that ends sooner is io.ErrUnexpectedEOF.
	ReadAt(ctx context.Context, location string, p []byte, off int64) error
	// Stat describes a file. An object store may not know its folders.
	Stat(ctx context.Context, location string) (Info, error)
	// Create starts a file of any size. ctx governs all of its writes.
	Create(ctx context.Context, location string) (Writer, error)
	// Put writes a whole file, replacing any other.
	Put(ctx context.Context, location string, data []byte) error
	// PutIfAbsent writes a whole file, or fails with fs.ErrExist. After an
	// error other than that, fs.ErrPermission or errors.ErrUnsupported, the file
	// may or may not have been written.
	PutIfAbsent(ctx context.Context, location string, data []byte) error
	// List yields the files and folders in a folder or, if recursive, the
	// files at any depth below it, in no promised order. Their locations start
	// with folder as it was spelled. A missing folder is an empty one.
	List(ctx context.Context, folder string, recursive bool, yield func(Info) error) error
	// Names returns the names in a folder that start with prefix, sorted. It is
	// far cheaper than List where few of many match.
	Names(ctx context.Context, folder, prefix string) ([]string, error)
	// Delete removes a file. A missing file is no error.
	Delete(ctx context.Context, location string) error
	// Identity names the real object behind a location, for cache keys.
	Identity(location string) string
	// Remote reports whether reading the location crosses a network.
	Remote(location string) bool
}

// Writer is a file being written. It is visible and durable once Close returns
// nil. A Close that fails has cleaned up after itself.
type Writer interface {
	io.WriteCloser
	// Abort discards the file. After Close it does nothing, so it can be deferred.
	Abort() error
}

// Counters add up the traffic of the stores and catalogs that share them.
type Counters struct {
	Requests, BytesRead, BytesWritten atomic.Int64
}

// Add counts requests and their bytes. A nil *Counters counts nothing.
func (c *Counters) Add(requests, read, written int64) {
	if c == nil {
		return
	}
	c.Requests.Add(requests)
	c.BytesRead.Add(read)
	c.BytesWritten.Add(written)
}
