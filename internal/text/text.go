// Package text serves rows as CSV, TSV or JSON Lines, as docs/text-formats.md
// describes them.
//
// A row's bytes depend on its values alone, so segments are encoded in parallel
// and any of them again by itself. Values go straight from Arrow buffers into
// the output, with no allocation for each.
package text

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/icefs/icefs/cache"
	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/extent"
	"github.com/icefs/icefs/internal/guard"
	"github.com/icefs/icefs/internal/scan"
)

// Format is a kind of text file.
type Format uint8

// The formats.
const (
	CSV Format = iota
	TSV
	JSONL
	ExcelCSV
)

// keyPrefix versions cached text. Change it when any row would print differently.
const keyPrefix = "text/1"

const (
	// chunkBytes is how much text is handed on at once.
	chunkBytes = 128 << 10
	// Write keeps up to aheadChunks for each of maxStreams segments.
	aheadChunks = 256
	maxStreams  = 4
	// minWorkers keeps a small machine busy while some segments wait for a store.
	minWorkers = 4
	maxWorkers = 16
)

// Open returns the text as a file. It encodes every segment into the cache to
// learn the exact size; a read of what has been evicted since encodes only the
// segment concerned.
func Open(ctx context.Context, c *cache.Cache, format Format, schema *iceberg.Schema, segments scan.Segments) (extent.File, error) {
	if err := schema.Supported(); err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%s %d %s ", keyPrefix, format, shape(schema))
	group, running := guard.WithContext(ctx)
	group.SetLimit(min(max(runtime.GOMAXPROCS(0), minWorkers), maxWorkers))
	var parts []*part
	for segment, err := range segments {
		if err == nil {
			err = running.Err()
		}
		if err != nil {
			group.Go(func() error { return err })
			break
		}
		p := new(part)
		parts = append(parts, p)
		group.Go(func() (err error) {
			p.Blob, err = c.Blob(running, key+segment.Key, func(ctx context.Context, w io.Writer) error {
				return newEncoder(format, schema).segment(ctx, segment, func(chunk []byte) ([]byte, error) {
					_, err := w.Write(chunk)
					return chunk, err
				})
			})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	files := []extent.File{extent.Bytes(newEncoder(format, schema).header())}
	for i, p := range parts {
		if files = append(files, p); i > 0 {
			parts[i-1].next = p.Blob
		}
	}
	return extent.Concat(files...), nil
}

// part is one segment's text.
type part struct {
	*cache.Blob
	next *cache.Blob
}

// ReadAt also wakes the next segment when a reader enters this one, so that text
// which has left the cache is made again on two cores.
func (p *part) ReadAt(ctx context.Context, dst []byte, off int64) (int, error) {
	if off == 0 && p.next != nil && p.Size() > int64(len(dst)) {
		// A failure is met again, and reported, when the reader gets there.
		go func() { _, _ = p.next.ReadAt(context.WithoutCancel(ctx), make([]byte, 1), 0) }()
	}
	return p.Blob.ReadAt(ctx, dst, off)
}

// Write streams the text to w, encoding a few segments ahead. After an error w
// has some of the rows.
func Write(ctx context.Context, w io.Writer, format Format, schema *iceberg.Schema, segments scan.Segments) error {
	if err := schema.Supported(); err != nil {
		return err
	}
	group, ctx := guard.WithContext(ctx)
	streams := make(chan *stream, min(runtime.GOMAXPROCS(0), maxStreams)-1)
	spare := make(chan []byte, aheadChunks)
	group.Go(func() error {
		defer close(streams)
		for segment, err := range segments {
			s := &stream{chunks: make(chan []byte, aheadChunks), spare: spare, err: err}
			if err := send(ctx, streams, s); err != nil {
				return err
			}
			if s.err != nil {
				close(s.chunks)
				break
			}
			group.Go(func() error {
				s.fill(ctx, newEncoder(format, schema), segment)
				return nil
			})
		}
		return nil
	})
	group.Go(func() error {
		header := newEncoder(format, schema).header()
		for s := range streams {
			if err := s.drain(w, &header); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return writeOnce(w, &header)
	})
	return group.Wait()
}

// stream carries one segment's text from its encoder to the writer.
type stream struct {
	chunks, spare chan []byte
	err           error // set before chunks is closed
}

func (s *stream) fill(ctx context.Context, e *encoder, segment scan.Segment) {
	defer close(s.chunks)
	defer guard.Recover(&s.err)
	s.err = e.segment(ctx, segment, func(chunk []byte) (next []byte, err error) {
		select {
		case next = <-s.spare:
		default:
			next = make([]byte, 0, chunkBytes+chunkBytes/8)
		}
		return next, send(ctx, s.chunks, chunk)
	})
}

// drain holds the header back until there are rows, so that a table which cannot
// be read does not look like an empty one.
func (s *stream) drain(w io.Writer, header *[]byte) error {
	for chunk := range s.chunks {
		if err := writeOnce(w, header); err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		select {
		case s.spare <- chunk:
		default:
		}
	}
	return s.err
}

func writeOnce(w io.Writer, data *[]byte) (err error) {
	if len(*data) > 0 {
		_, err = w.Write(*data)
		*data = nil
	}
	return err
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case to <- v:
		return nil
	}
}
