package text

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/scan"
)

const byteOrderMark = "\ufeff"

// encoder prints rows in one format. It is not safe for concurrent use.
type encoder struct {
	format    Format
	schema    *iceberg.Schema
	columns   []*column
	separator byte
	null, end string
	special   *byteSet
	dates     dateMemo
	scratch   []byte
}

func newEncoder(format Format, schema *iceberg.Schema) *encoder {
	e := &encoder{format: format, schema: schema, columns: newColumns(schema.Fields), separator: ',', end: "\n", special: specialBytes(format)}
	switch format {
	case TSV:
		e.separator, e.null = '\t', `\N`
	case JSONL:
		e.null, e.end = "null", "}\n"
		if len(e.columns) > 0 {
			e.columns[0].key = append([]byte{'{'}, e.columns[0].key...)
		}
	case ExcelCSV:
		e.end = "\r\n"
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

// segment prints a segment in chunks of whole rows. emit takes each chunk, and
// returns a buffer for the next.
func (e *encoder) segment(ctx context.Context, segment scan.Segment, emit func([]byte) ([]byte, error)) error {
	rows := segment.Lent
	if rows == nil {
		rows = segment.Rows
	}
	var chunk []byte
	for batch, err := range rows(ctx) {
		if err == nil {
			err = e.bind(batch)
		}
		for row := 0; err == nil && row < int(batch.NumRows()); {
			if chunk, row = e.appendRows(chunk, row, int(batch.NumRows())); len(chunk) >= chunkBytes {
				chunk, err = emit(chunk)
				chunk = chunk[:0]
			}
		}
		if err != nil {
			return err
		}
	}
	if len(chunk) == 0 {
		return nil
	}
	_, err := emit(chunk)
	return err
}

func (e *encoder) bind(batch arrow.RecordBatch) error {
	if int(batch.NumCols()) != len(e.columns) || len(e.columns) == 0 {
		return fmt.Errorf("print rows of %d columns under a schema of %d", batch.NumCols(), len(e.columns))
	}
	for i, c := range e.columns {
		c.bind(batch.Column(i))
		if c.Kind == iceberg.String && batch.NumRows() > 0 && e.format != ExcelCSV {
			c.plain = !e.special.in(c.data[c.offsets[0]:c.offsets[len(c.offsets)-1]])
		}
	}
	return nil
}

// appendRows prints rows from row on, until the chunk is full, and returns the
// next row. The commonest values are written here into a slot of fixed size, and
// all others by appendField.
func (e *encoder) appendRows(dst []byte, row, end int) ([]byte, int) {
	keyed, bare := e.format == JSONL, e.format == CSV || e.format == TSV
	for ; row < end && len(dst) < chunkBytes; row++ {
		for _, c := range e.columns {
			if keyed {
				dst = append(dst, c.key...)
			}
			if cap(dst)-len(dst) < len(slot{}) {
				dst = slices.Grow(dst, len(slot{}))
			}
			s, n := (*slot)(dst[len(dst):len(dst)+len(slot{})]), uint(0)
			switch {
			case c.isNull(row):
			case c.Kind == iceberg.String:
				if c.plain && bare {
					n = s.short(c.data, c.offsets[row], c.offsets[row+1])
				}
			case c.Kind == iceberg.Long:
				n = s.integer(c.int64s[row])
			case c.Kind == iceberg.Decimal:
				n = s.decimal(c.decimals[row], uint(c.Scale))
			case c.Kind == iceberg.Int:
				n = s.integer(int64(c.int32s[row]))
			case c.Kind == iceberg.Date && bare:
				n = e.dates.recall(s, c.int32s[row])
			}
			if n == 0 {
				dst = append(e.appendField(dst, c, row), e.separator)
				continue
			}
			s[n%uint(len(s))] = e.separator
			dst = dst[:uint(len(dst))+n+1]
		}
		if dst[len(dst)-1] = e.end[0]; len(e.end) > 1 {
			dst = append(dst, e.end[1])
		}
	}
	return dst, row
}

func (e *encoder) appendField(dst []byte, c *column, row int) []byte {
	switch {
	case c.isNull(row):
		return append(dst, e.null...)
	case e.format == JSONL:
		return e.appendJSON(dst, c, row)
	case c.Kind == iceberg.String:
		return e.appendText(dst, c.bytes(row))
	case c.Nested():
		e.scratch = e.appendJSON(e.scratch[:0], c, row)
		return e.appendText(dst, e.scratch)
	}
	start := len(dst)
	dst = e.appendScalar(dst, c, row)
	// An empty binary needs quotes. To a spreadsheet, -Infinity and a year with a sign are formulas.
	if len(dst) == start || e.format == ExcelCSV && !isNumber(c, row) {
		e.scratch = append(e.scratch[:0], dst[start:]...)
		return e.appendText(dst[:start], e.scratch)
	}
	return dst
}

// appendScalar prints a value that is neither null nor nested, with no quoting.
func (e *encoder) appendScalar(dst []byte, c *column, row int) []byte {
	switch c.Kind {
	case iceberg.Boolean:
		return strconv.AppendBool(dst, c.bit(c.data, row))
	case iceberg.Int:
		return strconv.AppendInt(dst, int64(c.int32s[row]), 10)
	case iceberg.Long:
		return strconv.AppendInt(dst, c.int64s[row], 10)
	case iceberg.Float:
		return appendFloat(dst, c.float(row), 32)
	case iceberg.Double:
		return appendFloat(dst, c.float(row), 64)
	case iceberg.Decimal:
		return appendDecimal(dst, c.decimals[row], c.Scale)
	case iceberg.Date:
		return e.dates.append(dst, c.int32s[row])
	case iceberg.Time:
		return appendClock(dst, c.int64s[row], microsPerSecond)
	case iceberg.Timestamp, iceberg.TimestampTz, iceberg.TimestampNs, iceberg.TimestampTzNs:
		return e.dates.appendTimestamp(dst, c.int64s[row], c.Kind)
	case iceberg.String:
		return append(dst, c.bytes(row)...)
	case iceberg.UUID:
		return appendUUID(dst, c.bytes(row))
	default:
		return hex.AppendEncode(dst, c.bytes(row))
	}
}

func (c *column) float(row int) float64 {
	if c.Kind == iceberg.Float {
		return float64(math.Float32frombits(uint32(c.int32s[row])))
	}
	return math.Float64frombits(uint64(c.int64s[row]))
}

// isNumber reports whether a value prints as a number that JSON has.
func isNumber(c *column, row int) bool {
	if c.Kind == iceberg.Float || c.Kind == iceberg.Double {
		return math.Abs(c.float(row)) <= math.MaxFloat64
	}
	return c.Kind == iceberg.Int || c.Kind == iceberg.Long || c.Kind == iceberg.Decimal
}

func (e *encoder) appendJSON(dst []byte, c *column, row int) []byte {
	switch {
	case c.isNull(row):
		return append(dst, "null"...)
	case c.Kind == iceberg.String && (!c.plain || e.format != JSONL):
		return appendJSONString(dst, c.bytes(row))
	case c.Kind == iceberg.Struct:
		dst = append(dst, '{')
		for _, member := range c.children {
			dst = append(e.appendJSON(append(dst, member.key...), member, row), ',')
		}
		return closeJSON(dst, '}')
	case c.Kind == iceberg.List:
		dst = append(dst, '[')
		for i := c.offsets[row]; i < c.offsets[row+1]; i++ {
			dst = append(e.appendJSON(dst, c.children[0], int(i)), ',')
		}
		return closeJSON(dst, ']')
	case c.Kind == iceberg.Map:
		dst = append(dst, '{')
		for i := c.offsets[row]; i < c.offsets[row+1]; i++ {
			dst = append(e.appendJSONKey(dst, c.children[0], int(i)), ':')
			dst = append(e.appendJSON(dst, c.children[1], int(i)), ',')
		}
		return closeJSON(dst, '}')
	case c.Kind == iceberg.Boolean || isNumber(c, row):
		return e.appendScalar(dst, c, row)
	}
	return append(e.appendScalar(append(dst, '"'), c, row), '"')
}

// appendJSONKey prints a map's key, as the string of its JSON if it is not one already.
func (e *encoder) appendJSONKey(dst []byte, c *column, row int) []byte {
	start := len(dst)
	if dst = e.appendJSON(dst, c, row); dst[start] == '"' {
		return dst
	}
	end := len(dst)
	dst = appendJSONString(dst, dst[start:end])
	return append(dst[:start], dst[end:]...)
}

// closeJSON ends an object or array, in place of the comma after its last member.
func closeJSON(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}
