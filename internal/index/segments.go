package index

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/columnar"
	"github.com/icefs/icefs/internal/guard"
	"github.com/icefs/icefs/internal/scan"
)

const (
	batchRows = 8192
	// deletesAtOnce bounds the data files whose deletes are being read.
	deletesAtOnce = 8
)

// Segments returns the same rows, in the same order, as q.Reader.Segments. It
// uses an index if one helps, and reads nothing until it is run.
func (s *Set) Segments(ctx context.Context, q Query) scan.Segments {
	return func(yield func(scan.Segment, error) bool) {
		found, _ := s.search(ctx, q)
		if found == nil {
			q.Reader.Segments(ctx, q.Files, q.Request)(yield)
			return
		}
		serve, err := found.server(q)
		if err != nil {
			yield(scan.Segment{}, err)
			return
		}
		// The files come in runs that the index has or lacks.
		for from, to := 0, 0; from < len(q.Files); from = to {
			indexed := found.route.indexed[from]
			for to < len(q.Files) && found.route.indexed[to] == indexed {
				to++
			}
			segments := q.Reader.Segments(ctx, q.Files[from:to], q.Request)
			if indexed {
				segments = serve(from, to)
			}
			for segment, err := range segments {
				if !yield(segment, err) || err != nil {
					return
				}
			}
		}
	}
}

// Explain does the lookup that Segments would, and says what came of it.
func (s *Set) Explain(ctx context.Context, q Query) Use {
	_, use := s.search(ctx, q)
	return use
}

// server returns the function that gives the segments of a run of indexed files.
func (h *hits) server(q Query) (func(from, to int) scan.Segments, error) {
	schema, err := (&iceberg.Schema{Fields: q.Request.Schema.Fields}).MarshalJSON()
	if err != nil {
		return nil, err
	}
	request := fmt.Sprintf("%s %q %t", schema, q.Request.Filter, q.Request.KeepDeleted)
	if !h.covered {
		return func(from, to int) scan.Segments { return h.fetched(q, request, from, to) }, nil
	}
	slices.SortFunc(h.list, func(a, b hit) int {
		if a.file != b.file {
			return cmp.Compare(a.file, b.file)
		}
		return cmp.Compare(a.position, b.position)
	})
	var rows arrow.RecordBatch
	if len(h.batches) > 0 {
		rows, h.batches = columnar.Concat(h.batches), nil
	}
	start := func(file int) int {
		i, _ := slices.BinarySearchFunc(h.list, file, func(one hit, file int) int { return cmp.Compare(int(one.file), file) })
		return i
	}
	return func(from, to int) scan.Segments {
		return func(yield func(scan.Segment, error) bool) {
			if list := h.list[start(from):start(to)]; len(list) > 0 {
				yield(coveredSegment(q, request, rows, list), nil)
			}
		}
	}, nil
}

// segmentKey names the rows of some files that a request selects. It does not
// name the index, which has no say in what they are.
func segmentKey(q Query, request string, files ...int32) string {
	hash := xxh3.New()
	_, _ = hash.WriteString(request) // A hash does not fail.
	for _, file := range files {
		_, _ = hash.WriteString("\x00" + q.Reader.Key(q.Files[file]))
	}
	return fmt.Sprintf("index/1 rows %x", hash.Sum128().Bytes())
}

// fetched reads the matching rows from the data files, which apply the deletes and the remaining tests.
func (h *hits) fetched(q Query, name string, from, to int) scan.Segments {
	return func(yield func(scan.Segment, error) bool) {
		for file := int32(from); file < int32(to); file++ {
			request, f := q.Request, q.Files[file]
			if request.Filter, request.Only = h.route.rest, h.positions[file]; request.Only == nil {
				continue
			}
			rows := func(ctx context.Context) columnar.Batches { return q.Reader.Rows(ctx, f, request) }
			if !yield(scan.Segment{Key: segmentKey(q, name, file), Rows: rows}, nil) {
				return
			}
		}
	}
}

// coveredSegment serves hits, which are in order, from rows, less those that have been deleted.
func coveredSegment(q Query, name string, rows arrow.RecordBatch, list []hit) scan.Segment {
	var files []int32
	for _, one := range list {
		if len(files) == 0 || files[len(files)-1] != one.file {
			files = append(files, one.file)
		}
	}
	return scan.Segment{Key: segmentKey(q, name, files...), Rows: func(ctx context.Context) columnar.Batches {
		return columnar.Stream(func(emit func(arrow.RecordBatch) bool) error {
			deleted, err := deletedIn(ctx, q, files)
			if err != nil {
				return err
			}
			live, at := make([]int32, 0, len(list)), 0
			for _, one := range list {
				if files[at] != one.file {
					at++
				}
				if deleted[at] == nil || !deleted[at].Contains(uint64(one.position)) {
					live = append(live, one.row)
				}
			}
			for some := range slices.Chunk(live, batchRows) {
				if !emit(columnar.Take(rows, some)) {
					break
				}
			}
			return nil
		})
	}}
}

// deletedIn returns the deleted positions of each file, or nil where there are none.
func deletedIn(ctx context.Context, q Query, files []int32) ([]*roaring64.Bitmap, error) {
	deleted := make([]*roaring64.Bitmap, len(files))
	group, ctx := guard.WithContext(ctx)
	// Nearly all are cached, so a goroutine for each would cost more than it saves.
	for first := range min(deletesAtOnce, len(files)) {
		group.Go(func() (err error) {
			for i := first; i < len(files) && err == nil; i += deletesAtOnce {
				if f := q.Files[files[i]]; !q.Request.KeepDeleted && f.HasDeletes() {
					deleted[i], err = q.Reader.Deleted(ctx, f)
				}
			}
			return err
		})
	}
	return deleted, group.Wait()
}
