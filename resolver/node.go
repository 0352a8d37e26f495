package resolver

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrStale reports that a node's snapshot has expired, or that its table was dropped, since the
// node was looked up.
var ErrStale = errors.New("no longer part of the table")

// Kind tells which of Dir, Link and File a Node is.
type Kind uint8

// The kinds of node.
const (
	KindDir Kind = iota
	KindLink
	KindFile
)

// Info is what is known of a node without any I/O.
type Info struct {
	Kind    Kind
	ModTime time.Time
	// Immutable means that this path will never hold anything else, so its listing, target or bytes
	// may be cached. A link that is not immutable should be pinned for each reading process.
	Immutable bool
	// Origin tells apart the immutable nodes that one path has had, as when a table is dropped and
	// made again with the same snapshot ids.
	Origin string
}

// Node is a Dir, a Link or a File. Nodes are small and safe for concurrent use, and two lookups of
// one path give nodes that behave alike.
type Node interface {
	Info() Info
}

// Entry is one name in a listing.
type Entry struct {
	Name string
	Kind Kind
}

// Dir is a directory. Lookup also finds names that List leaves out.
type Dir interface {
	Node
	// Lookup opens no data file and never measures a file.
	Lookup(ctx context.Context, name string) (Node, error)
	// List returns the entries, which the caller must not change.
	List(ctx context.Context) ([]Entry, error)
}

// Link is a symbolic link.
type Link interface {
	Node
	// Target returns a path relative to the link's directory, as of now.
	Target(ctx context.Context) (string, error)
}

// File is a virtual file.
type File interface {
	Node
	// Open waits until the exact size is known. The content never changes afterwards, even if the
	// file is not immutable, and it outlives ctx.
	Open(ctx context.Context) (Content, error)
	// WriteTo writes the same bytes, starting as soon as the first are known.
	WriteTo(ctx context.Context, w io.Writer) error
}

// Content is the bytes of an open file. ReadAt follows io.ReaderAt, and is safe for concurrent use.
type Content interface {
	Size() int64
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
}
