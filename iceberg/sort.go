package iceberg

import (
	"fmt"
	"strings"
)

// SortField is one term of a sort order.
type SortField struct {
	SourceID   int
	Transform  Transform
	Descending bool
	NullsFirst bool

	extra members
}

// SortOrder says how rows are ordered within a file. Order 0 is unsorted.
type SortOrder struct {
	ID     int
	Fields []SortField

	extra members
}

// Validate reports why rows of the given schema cannot be put in this order.
func (s *SortOrder) Validate(schema *Schema) error {
	for _, f := range s.Fields {
		if err := validSource(schema, f.SourceID, f.Transform); err != nil {
			return fmt.Errorf("sort order: %w", err)
		}
	}
	return nil
}

// MarshalJSON writes the order as table metadata holds it.
func (s *SortOrder) MarshalJSON() ([]byte, error) { return toJSON(s, writeSortOrder), nil }

// UnmarshalJSON reads the order as table metadata holds it.
func (s *SortOrder) UnmarshalJSON(data []byte) error { return unmarshalWith(data, s, parseSortOrder) }

func parseSortOrder(raw []byte) (*SortOrder, error) {
	o, s := splitObject(raw), &SortOrder{}
	o.get("order-id", &s.ID)
	s.Fields = parseEach(o, "fields", func(raw []byte) (SortField, error) {
		o := splitObject(raw)
		var f SortField
		var direction, nulls string
		f.SourceID, f.Transform = takeTransform(o)
		o.need("direction", &direction)
		o.need("null-order", &nulls)
		f.Descending, f.NullsFirst = strings.EqualFold(direction, "desc"), strings.EqualFold(nulls, "nulls-first")
		f.extra = o.rest()
		return f, o.err
	})
	s.extra = o.rest()
	return s, o.err
}

func writeSortOrder(w *jsonWriter, s *SortOrder) {
	w.open()
	w.key("order-id").int(s.ID)
	writeEach(w.key("fields"), s.Fields, func(w *jsonWriter, f SortField) {
		direction, nulls := "asc", "nulls-last"
		if f.Descending {
			direction = "desc"
		}
		if f.NullsFirst {
			nulls = "nulls-first"
		}
		w.open()
		writeTransform(w, f.SourceID, f.Transform)
		w.key("direction").string(direction)
		w.key("null-order").string(nulls)
		w.close(f.extra)
	})
	w.close(s.extra)
}
