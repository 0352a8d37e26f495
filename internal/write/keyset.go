package write

import (
	"bytes"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/columnar"
	"github.com/icefs/icefs/internal/predicate"
)

const (
	// Up to this many values of a column are looked for one by one, which also
	// prunes by buckets and bloom filters. More are looked for as a range.
	maxListedValues = 4096
	// keyOverhead is what a map spends on a key beyond its bytes.
	keyOverhead = 48
)

// keySet is as many keys as fit in memory, and what they say about where to look.
type keySet struct {
	keys    map[string]struct{}
	bytes   int64
	columns []keyColumn
}

// keyColumn gathers the values that one column has in a set's keys.
type keyColumn struct {
	field        iceberg.Field
	listed       map[string]any // nil once there are too many
	lower, upper bound
	hasNull      bool
}

// bound is a value, boxed only when it is asked for.
type bound struct {
	key   []byte
	array arrow.Array
	row   int
}

func newKeySet(fields []iceberg.Field) *keySet {
	s := &keySet{keys: map[string]struct{}{}}
	for _, f := range fields {
		s.columns = append(s.columns, keyColumn{field: f, listed: map[string]any{}})
	}
	return s
}

func (s *keySet) add(c columns) {
	var key []byte
	for row := range c[0].Len() {
		key = key[:0]
		for i, a := range c {
			start := len(key)
			key = columnar.AppendKey(key, a, row)
			s.columns[i].observe(key[start:], a, row)
		}
		if _, known := s.keys[string(key)]; !known {
			s.keys[string(key)] = struct{}{}
			s.bytes += int64(len(key)) + keyOverhead
		}
	}
}

func (c *keyColumn) testable() bool {
	return !c.field.Type.Nested() && c.field.Type.Kind != iceberg.Unknown
}

func (c *keyColumn) observe(key []byte, a arrow.Array, row int) {
	if !c.testable() {
		return
	}
	if _, known := c.listed[string(key)]; !known && c.listed != nil {
		if c.listed[string(key)] = columnar.Value(c.field.Type, a, row); len(c.listed) > maxListedValues {
			c.listed = nil
		}
	}
	c.hasNull = c.hasNull || a.IsNull(row)
	if c.lower.key == nil || bytes.Compare(key, c.lower.key) < 0 {
		c.lower = bound{append(c.lower.key[:0], key...), a, row}
	}
	if bytes.Compare(key, c.upper.key) > 0 {
		c.upper = bound{append(c.upper.key[:0], key...), a, row}
	}
}

// filter passes every row that has one of the keys, and perhaps others.
func (s *keySet) filter() (filter predicate.Filter) {
	for _, c := range s.columns {
		switch t := c.field.Type; {
		case !c.testable():
		case c.listed != nil:
			filter = append(filter, predicate.NewTest(c.field, predicate.In, slices.Collect(maps.Values(c.listed))...))
		case !c.hasNull && t.Kind != iceberg.Float && t.Kind != iceberg.Double: // no range holds null or NaN
			filter = append(filter,
				predicate.NewTest(c.field, predicate.Gte, columnar.Value(t, c.lower.array, c.lower.row)),
				predicate.NewTest(c.field, predicate.Lte, columnar.Value(t, c.upper.array, c.upper.row)))
		}
	}
	return filter
}

// matching returns the rows that have one of the keys.
func (s *keySet) matching(c columns) (rows []int32) {
	var key []byte
	for row := range c[0].Len() {
		key = c.appendKey(key[:0], row)
		if _, found := s.keys[string(key)]; found {
			rows = append(rows, int32(row))
		}
	}
	return rows
}
