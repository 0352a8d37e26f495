package text

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/columnar"
	"github.com/icefs/icefs/internal/scan"
)

const (
	byteOrderMark = "\ufeff"
	// A block has about blockCells values, to stay in the processor's cache.
	blockCells   = 2048
	minBlockRows = 16
	// tableCells bounds the dictionary values that an encoder keeps printed.
	tableCells = 64 << 10
)

// encoder prints rows in one format, a block at a time: first each column by
// itself into a lane, and then, unless only the size is wanted, the lanes into
// rows. It is not safe for concurrent use.
type encoder struct {
	format    Format
	schema    *iceberg.Schema
	lanes     []lane
	blockRows int
	identity  []int32 // 0, 1, 2, ... for a block
	separator byte
	null, end string
	rowBytes  int // what a row has besides its cells
	special   *byteSet
	// measuring lets a cell have its length without its text.
	measuring bool

	dates          dateMemo
	field, scratch []byte
	byRow          []*cell
}

func newEncoder(format Format, schema *iceberg.Schema) *encoder {
	e := &encoder{format: format, schema: schema, separator: ',', end: "\n", special: specialBytes(format)}
	switch format {
	case TSV:
		e.separator, e.null = '\t', `\N`
	case JSONL:
		e.null, e.end = "null", "}\n"
	case ExcelCSV:
		e.end = "\r\n"
	}
	e.rowBytes = len(e.end) - 1 // it replaces the last separator
	for i, c := range newColumns(schema.Fields) {
		if format == JSONL {
			if i == 0 {
				c.key = append([]byte{'{'}, c.key...)
			}
			e.rowBytes += len(c.key)
		}
		e.lanes = append(e.lanes, lane{column: c})
	}
	e.blockRows = max(minBlockRows, blockCells/max(1, len(e.lanes)))
	for i := range int32(e.blockRows) {
		e.identity = append(e.identity, i)
	}
	return e
}

func (e *encoder) header() (dst []byte) {
	switch e.format {
	case JSONL:
		return nil
	case ExcelCSV:
		dst = append(dst, byteOrderMark...)
	}
	for i, field := range e.schema.Fields {
		if i > 0 {
			dst = append(dst, e.separator)
		}
		dst = e.appendText(dst, []byte(field.Name))
	}
	return append(dst, e.end...)
}

// blocks loads up to limit rows into the lanes, and yields how many each block has.
func (e *encoder) blocks(batches columnar.Batches, limit int64) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for batch, err := range batches {
			if err == nil && (int(batch.NumCols()) != len(e.lanes) || len(e.lanes) == 0) {
				err = fmt.Errorf("print rows of %d columns under a schema of %d", batch.NumCols(), len(e.lanes))
			}
			if err != nil {
				yield(0, err)
				return
			}
			for i := range e.lanes {
				e.bind(&e.lanes[i], batch.Column(i))
			}
			rows := int(min(batch.NumRows(), limit))
			for first := 0; first < rows; first += e.blockRows {
				n := min(e.blockRows, rows-first)
				for i := range e.lanes {
					e.load(&e.lanes[i], first, n)
				}
				if !yield(n, nil) {
					return
				}
			}
			if limit -= int64(rows); limit == 0 {
				return
			}
		}
	}
}

// size returns the length of the loaded block of n rows.
func (e *encoder) size(n int) int {
	size := n * e.rowBytes
	for i := range e.lanes {
		size += e.lanes[i].size()
	}
	return size
}

// appendBlock prints the loaded block of n rows.
func (e *encoder) appendBlock(dst []byte, n int) []byte {
	room := n*e.rowBytes + len(cell{})
	for i := range e.lanes {
		room += e.lanes[i].bound()
	}
	if cap(dst)-len(dst) < room {
		dst = slices.Grow(dst, e.size(n)+len(cell{}))
	}
	// Listing the cells a lane at a time leaves the loop over rows little to wait for.
	width := len(e.lanes)
	e.byRow = slices.Grow(e.byRow[:0], n*width)[:n*width]
	for i := range e.lanes {
		e.lanes[i].list(e.byRow[i:], width)
	}
	at, keyed := len(dst), e.format == JSONL
	dst = dst[:cap(dst)]
	for row := range slices.Chunk(e.byRow, width) {
		if keyed {
			at = e.putEach(dst, at, row, 0)
		} else if end, done := putShort(dst, at, row); done < width {
			at = e.putEach(dst, end, row, done)
		} else {
			at = end
		}
		if dst[at-1] = e.end[0]; len(e.end) > 1 {
			dst[at] = e.end[1]
			at++
		}
	}
	return dst[:at]
}

// putShort copies a row's cells to dst[at:], up to the first that is too long for
// one. It returns where they end, and how many they are.
func putShort(dst []byte, at int, row []*cell) (end, done int) {
	for i, from := range row {
		size := int(from[cellText])
		if size == 0 {
			return at, i
		}
		(*cell)(dst[at:at+len(cell{})]).fill(from, size)
		at += size
	}
	return at, len(row)
}

// putEach copies any cells, from the first on, with their keys if the format has them.
func (e *encoder) putEach(dst []byte, at int, row []*cell, first int) (end int) {
	for i := first; i < len(row); i++ {
		l, from := &e.lanes[i], row[i]
		if e.format == JSONL {
			at += copy(dst[at:], l.key)
		}
		size := int(from[cellText])
		if (*cell)(dst[at:]).fill(from, size); size == 0 {
			size = copy(dst[at:], l.long(from))
		}
		at += size
	}
	return at
}

// stream prints a segment in chunks of whole rows. emit takes each chunk, and
// returns a buffer for the next.
func (e *encoder) stream(ctx context.Context, segment scan.Segment, emit func([]byte) ([]byte, error)) error {
	var batches columnar.Batches
	if segment.Seek != nil {
		batches = segment.Seek(ctx, 0, false)
	} else {
		batches = segment.Rows(ctx)
	}
	var chunk []byte
	for n, err := range e.blocks(batches, allRows) {
		if err != nil {
			return err
		}
		if chunk = e.appendBlock(chunk, n); len(chunk) >= chunkBytes {
			if chunk, err = emit(chunk); err != nil {
				return err
			}
			chunk = chunk[:0]
		}
	}
	if len(chunk) == 0 {
		return nil
	}
	_, err := emit(chunk)
	return err
}
