package pagefilter

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/icefs/icefs/internal/page"
)

var errFewValues = errors.New("the page has fewer values than its levels say")

// filterPage adds what is left of a page to the output, if anything is. A
// dictionary that is passed on stays whole, so indices into it stay true.
func (f *filter) filterPage(ctx context.Context, p *page.Page, out *output) error {
	c := f.chunk
	if p.Type == format.DictionaryPage && c.Plain {
		return f.keepDictionary(p)
	}
	if p.Type == format.DictionaryPage {
		parts, err := p.Open(c.Codec, 0, 0, &f.plain)
		if err == nil {
			out.add(page.Header{Type: p.Type, Values: p.Values, Encoding: p.Encoding}, [][]byte{parts.Values})
		}
		return err
	}
	if !p.IsData() {
		return nil
	}
	parts, err := f.selectLevels(p)
	if err != nil || len(f.levels) == 0 {
		return err
	}
	values, err := f.selectValues(parts.Def, p.Values)
	if err != nil {
		return err
	}
	if (c.FlipOptional || c.Plain) && total(values) != total(f.levels) {
		return errors.New("it holds a null, though it is required or its footer counts none")
	}
	if c.Plain && indexed(p.Encoding) && !f.hasDictionary {
		if err := f.reloadDictionary(ctx); err != nil {
			return err
		}
	}
	if err := f.filterLevels(parts); err != nil {
		return err
	}
	f.pieces = append(f.pieces[:0], f.encodedLevels)
	encoding, err := f.filterValues(p.Encoding, parts.Values, values)
	if err != nil {
		return fmt.Errorf("%s values: %w", p.Encoding, err)
	}
	out.add(page.Header{
		Type: format.DataPage, Values: total(f.levels),
		Encoding: encoding, DefEncoding: format.RLE, RepEncoding: format.RLE,
	}, f.pieces)
	return nil
}

func (f *filter) filterLevels(parts page.Parts) (err error) {
	c := f.chunk
	out := f.encodedLevels[:0]
	if c.MaxRep > 0 {
		if out, err = f.runs.filterSized(out, parts.Rep, page.LevelWidth(c.MaxRep), f.levels); err != nil {
			return fmt.Errorf("repetition levels: %w", err)
		}
	}
	switch {
	case c.FlipOptional && c.MaxDef == 0:
		out = AppendLevels(out, 1, total(f.levels))
	case c.FlipOptional || c.MaxDef == 0:
	case c.Plain:
		out = AppendLevels(out, byte(c.MaxDef), total(f.levels))
	default:
		if out, err = f.runs.filterSized(out, parts.Def, page.LevelWidth(c.MaxDef), f.levels); err != nil {
			return fmt.Errorf("definition levels: %w", err)
		}
	}
	f.encodedLevels = out
	return nil
}

// AppendLevels appends V1 levels that all have one value, in a column whose
// greatest level is under 256.
func AppendLevels(dst []byte, level byte, count int) []byte {
	start := len(dst)
	dst = append(binary.AppendUvarint(append(dst, 0, 0, 0, 0), uint64(count)<<1), level)
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// filterValues adds the kept values to f.pieces and returns their encoding.
func (f *filter) filterValues(encoding format.Encoding, data []byte, keep []Span) (_ format.Encoding, err error) {
	physical := f.chunk.Physical
	out := f.encodedValues[:0]
	switch {
	case indexed(encoding) && f.chunk.Plain:
		encoding = format.Plain
		out, err = f.lookUp(out, data, keep)
	case indexed(encoding):
		if len(data) == 0 { // a page of nulls need not say its bit width
			data = []byte{1}
		}
		out, err = f.runs.filter(append(out, data[0]), data[1:], int(data[0]), keep)
	case encoding == format.RLE && physical == format.Boolean:
		if len(keep) > 0 {
			if data, _, err = page.CutRuns(data); err != nil {
				return 0, err
			}
		}
		out, err = f.runs.filterSized(out, data, 1, keep)
	case encoding == format.Plain && physical == format.Boolean:
		out, err = f.filterBooleans(out, data, keep)
	case encoding == format.Plain && physical == format.ByteArray:
		return encoding, f.filterByteArrays(data, keep)
	case encoding == format.Plain:
		return encoding, f.filterFixed(data, keep)
	case encoding == format.ByteStreamSplit && f.width() > 0:
		encoding = format.Plain // the same size, and more readers know it
		out, err = joinStreams(out, data, f.width(), keep)
	default:
		err = errors.New("the footer does not list this encoding, or it does not suit the type")
	}
	if err == nil {
		f.encodedValues, f.pieces = out, append(f.pieces, out)
	}
	return encoding, err
}

// width is the size of one value, or zero if it is not whole bytes or varies.
func (f *filter) width() int {
	switch f.chunk.Physical {
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	case format.Int96:
		return 12
	case format.FixedLenByteArray:
		return f.chunk.Length
	}
	return 0
}

func end(spans []Span) int {
	if len(spans) == 0 {
		return 0
	}
	return int(spans[len(spans)-1].End)
}

func (f *filter) filterFixed(data []byte, keep []Span) error {
	width := f.width()
	if end(keep)*width > len(data) {
		return errFewValues
	}
	for _, span := range keep {
		f.pieces = append(f.pieces, data[int(span.Start)*width:int(span.End)*width])
	}
	return nil
}

func (f *filter) filterByteArrays(data []byte, keep []Span) error {
	offset, value := 0, int32(0)
	for _, span := range keep {
		from := skipByteArrays(data, offset, span.Start-value)
		offset, value = skipByteArrays(data, from, span.End-span.Start), span.End
		if offset > len(data) {
			return errFewValues
		}
		f.pieces = append(f.pieces, data[from:offset])
	}
	return nil
}

// skipByteArrays returns the offset after n values, which is past the end of
// data if they are not all there.
func skipByteArrays(data []byte, offset int, n int32) int {
	for ; n > 0; n-- {
		if offset > len(data)-4 {
			return len(data) + 1
		}
		offset += 4 + int(binary.LittleEndian.Uint32(data[offset:]))
	}
	return offset
}

func (f *filter) filterBooleans(dst, data []byte, keep []Span) ([]byte, error) {
	if end(keep) > 8*len(data) {
		return nil, errFewValues
	}
	w := &f.runs.packed
	w.reset(len(data))
	for _, span := range keep {
		w.copy(data, int(span.Start), int(span.End-span.Start))
	}
	return append(dst, w.take()...), nil
}

// joinStreams turns BYTE_STREAM_SPLIT, which stores every value's first byte,
// then every second byte and so on, into PLAIN.
func joinStreams(dst, data []byte, width int, keep []Span) ([]byte, error) {
	count := len(data) / width
	if end(keep) > count || len(data)%width != 0 {
		return nil, errFewValues
	}
	size := total(keep) * width
	dst = slices.Grow(dst, size)[:size]
	for stream := range width {
		at := stream
		for _, span := range keep {
			for _, b := range data[stream*count:][span.Start:span.End] {
				dst[at] = b
				at += width
			}
		}
	}
	return dst, nil
}
