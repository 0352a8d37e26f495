package iceberg

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"
)

// firstPartitionFieldID is where the ids of partition fields start.
const firstPartitionFieldID = 1000

// PartitionField is one transform of one column.
type PartitionField struct {
	SourceID  int
	FieldID   int
	Name      string
	Transform Transform

	extra members
}

// PartitionSpec says how rows are grouped into partitions.
type PartitionSpec struct {
	ID     int
	Fields []PartitionField

	extra members
}

// Unpartitioned reports whether the spec has no fields but void ones.
func (s *PartitionSpec) Unpartitioned() bool {
	return !slices.ContainsFunc(s.Fields, func(f PartitionField) bool { return f.Transform.Kind != Void })
}

// PartitionKey returns a comparable key for one partition of one spec. It does
// not change when an int is promoted to long or a float to double. As the
// specification asks, every NaN is one value, and -0 is not +0.
func PartitionKey(specID int, values []any) string {
	var room [64]byte
	key := binary.AppendVarint(room[:0], int64(specID))
	for _, v := range values {
		switch v := v.(type) {
		case bool:
			key = append(key, 'b', boolByte(v))
		case int32:
			key = binary.AppendVarint(append(key, 'i'), int64(v))
		case int64:
			key = binary.AppendVarint(append(key, 'i'), v)
		case float32:
			key = binary.AppendVarint(append(key, 'f'), floatRank(float64(v)))
		case float64:
			key = binary.AppendVarint(append(key, 'f'), floatRank(v))
		case string:
			key = appendSized(append(key, 's'), v)
		case []byte:
			key = appendSized(append(key, 'x'), v)
		case *big.Int:
			key = appendSized(append(key, 'd'), twosComplement(v, 0))
		default:
			key = append(key, 0)
		}
	}
	return string(key)
}

// appendSized appends bytes after their length, which is also Avro's encoding.
func appendSized[T string | []byte](dst []byte, v T) []byte {
	return append(binary.AppendVarint(dst, int64(len(v))), v...)
}

// Validate reports why the spec cannot partition rows of the given schema.
func (s *PartitionSpec) Validate(schema *Schema) error {
	for i, f := range s.Fields {
		if f.Transform.Kind != Void {
			if err := validSource(schema, f.SourceID, f.Transform); err != nil {
				return fmt.Errorf("partition field %q: %w", f.Name, err)
			}
			if column, ok := schema.FieldByName(f.Name); ok && (column.ID != f.SourceID || f.Transform.Kind != Identity) {
				return fmt.Errorf("partition field %q has the name of a column", f.Name)
			}
		}
		for _, earlier := range s.Fields[:i] {
			sameSource := earlier.SourceID == f.SourceID && f.Transform.Kind != Void
			if earlier.Name == f.Name || earlier.FieldID == f.FieldID || sameSource && earlier.Transform == f.Transform {
				return fmt.Errorf("partition field %q repeats %q", f.Name, earlier.Name)
			}
		}
	}
	return nil
}

func validSource(schema *Schema, id int, t Transform) error {
	path := schema.PathByID(id)
	switch {
	case path == nil:
		return fmt.Errorf("its column (field %d) is not in the schema", id)
	case repeated(path):
		return fmt.Errorf("column %q is inside a list or map", dottedName(path))
	case !t.Accepts(path[len(path)-1].Type):
		return fmt.Errorf("transform %s does not apply to column %q of type %s", t, dottedName(path), path[len(path)-1].Type)
	}
	return nil
}

// MarshalJSON writes the spec as table metadata holds it.
func (s *PartitionSpec) MarshalJSON() ([]byte, error) { return toJSON(s, writeSpec), nil }

// UnmarshalJSON reads the spec as table metadata holds it.
func (s *PartitionSpec) UnmarshalJSON(data []byte) error { return unmarshalWith(data, s, parseSpec) }

func parseSpec(raw []byte) (*PartitionSpec, error) {
	o, s := splitObject(raw), &PartitionSpec{}
	o.get("spec-id", &s.ID)
	if s.Fields = takePartitionFields(o, "fields"); s.Fields == nil {
		o.fail("fields", errMissing)
	}
	s.extra = o.rest()
	return s, o.err
}

// takePartitionFields numbers the fields by position where version 1 gives no ids.
func takePartitionFields(o *object, key string) []PartitionField {
	next := firstPartitionFieldID
	return parseEach(o, key, func(raw []byte) (PartitionField, error) {
		o, f := splitObject(raw), PartitionField{FieldID: next}
		next++
		o.need("name", &f.Name)
		o.get("field-id", &f.FieldID)
		f.SourceID, f.Transform = takeTransform(o)
		f.extra = o.rest()
		return f, o.err
	})
}

// takeTransform reads the source and transform of a partition or sort field. A
// transform of several columns is unknown, has source 0, and leaves its
// source-ids among the unknown members.
func takeTransform(o *object) (source int, t Transform) {
	var name string
	o.need("transform", &name)
	t, err := ParseTransform(name)
	o.fail("transform", err)
	if o.get("source-id", &source) {
		return source, t
	}
	peek := object{keys: slices.Clone(o.keys), values: o.values}
	var sources []int
	if peek.get("source-ids", &sources); len(sources) == 0 {
		o.fail("source-id", errMissing)
	}
	if len(sources) != 1 {
		return 0, Transform{Kind: UnknownTransform, Name: name}
	}
	o.take("source-ids")
	return sources[0], t
}

func writeTransform(w *jsonWriter, source int, t Transform) {
	w.key("transform").string(t.String())
	if source != 0 || t.Kind != UnknownTransform {
		w.key("source-id").int(source)
	}
}

func writeSpec(w *jsonWriter, s *PartitionSpec) {
	w.open()
	w.key("spec-id").int(s.ID)
	writePartitionFields(w.key("fields"), s.Fields)
	w.close(s.extra)
}

func writePartitionFields(w *jsonWriter, fields []PartitionField) {
	writeEach(w, fields, func(w *jsonWriter, f PartitionField) {
		w.open()
		w.key("name").string(f.Name)
		writeTransform(w, f.SourceID, f.Transform)
		w.key("field-id").int(f.FieldID)
		w.close(f.extra)
	})
}
