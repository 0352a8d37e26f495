package iceberg

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

// MarshalJSON writes the schema as table metadata holds it.
func (s *Schema) MarshalJSON() ([]byte, error) { return toJSON(s, writeSchema), nil }

// UnmarshalJSON reads the schema as table metadata holds it.
func (s *Schema) UnmarshalJSON(data []byte) error { return unmarshalWith(data, s, parseSchema) }

func parseSchema(raw []byte) (*Schema, error) {
	o, s := splitObject(raw), &Schema{}
	o.take("type")
	o.get("schema-id", &s.ID)
	o.get("identifier-field-ids", &s.IdentifierFieldIDs)
	s.Fields = parseMembers(o, 1)
	s.extra = o.rest()
	seen := map[int]bool{}
	for path := range s.Paths() {
		id := path[len(path)-1].ID
		if seen[id] {
			o.fail("fields", fmt.Errorf("column %q repeats field id %d", dottedName(path), id))
			break
		}
		seen[id] = true
	}
	return s, o.err
}

func parseMembers(o *object, depth int) []Field {
	fields := parseEach(o, "fields", func(raw []byte) (Field, error) { return parseField(raw, depth) })
	if fields == nil {
		o.fail("fields", errMissing)
	}
	return fields
}

func parseField(raw []byte, depth int) (Field, error) {
	o := splitObject(raw)
	var f Field
	o.need("id", &f.ID)
	o.need("name", &f.Name)
	o.get("required", &f.Required)
	o.get("doc", &f.Doc)
	f.Type = takeType(o, "type", depth)
	// The defaults of a type that we cannot read stay among the unknown members.
	if o.err == nil && (&Schema{Fields: []Field{f}}).Supported() == nil {
		f.InitialDefault = takeValue(o, "initial-default", f.Type)
		f.WriteDefault = takeValue(o, "write-default", f.Type)
	}
	f.extra = o.rest()
	switch {
	case errors.Is(o.err, errTooDeep):
		return f, errTooDeep
	case o.err != nil:
		return f, fmt.Errorf("column %q: %w", f.Name, o.err)
	}
	return f, nil
}

var errTooDeep = fmt.Errorf("types are nested more than %d deep", MaxSchemaDepth)

func takeType(o *object, key string, depth int) Type {
	t, err := parseTypeJSON(o.take(key), depth)
	o.fail(key, err)
	return t
}

func parseTypeJSON(raw []byte, depth int) (Type, error) {
	switch {
	case raw == nil:
		return Type{}, errMissing
	case depth > MaxSchemaDepth:
		return Type{}, errTooDeep
	case raw[0] == '"':
		name, err := unquote(raw)
		if err != nil {
			return Type{}, err
		}
		return ParseType(name)
	}
	o := splitObject(raw)
	var t Type
	var kind string
	o.need("type", &kind)
	switch kind {
	case "struct":
		t.Kind, t.Fields = Struct, parseMembers(o, depth+1)
	case "list":
		t.Kind, t.Fields = List, []Field{takeItem(o, "element", depth+1)}
	case "map":
		t.Kind, t.Fields = Map, []Field{takeItem(o, "key", depth+1), takeItem(o, "value", depth+1)}
		t.Fields[0].Required = true
	default:
		return Type{Kind: Unsupported, Name: kind, extra: splitObject(raw).rest()}, o.err
	}
	t.extra = o.rest()
	if errors.Is(o.err, errTooDeep) {
		return t, errTooDeep
	}
	return t, o.err
}

// takeItem reads a list's element, or a map's key or value.
func takeItem(o *object, name string, depth int) Field {
	f := Field{Name: name, Type: takeType(o, name, depth)}
	o.need(name+"-id", &f.ID)
	o.get(name+"-required", &f.Required)
	return f
}

func takeValue(o *object, key string, t Type) any {
	raw := o.take(key)
	if raw == nil {
		return nil
	}
	v, err := parseValueJSON(t, raw)
	o.fail(key, err)
	return v
}

// parseValueJSON reads the specification's JSON single-value form.
func parseValueJSON(t Type, raw []byte) (any, error) {
	if string(raw) == "null" {
		return nil, nil
	}
	switch t.Kind {
	case Struct:
		o, out := splitObject(raw), map[int]any{}
		for _, f := range t.Fields {
			if v := takeValue(o, strconv.Itoa(f.ID), f.Type); v != nil {
				out[f.ID] = v
			}
		}
		return out, o.err
	case List:
		return parseValuesJSON(t.Fields[0].Type, raw)
	case Map:
		return parseMapJSON(t, raw)
	}
	if raw[0] != '"' {
		return ParseValue(t, string(raw))
	}
	text, err := unquote(raw)
	if err != nil {
		return nil, err
	}
	return ParseValue(t, text)
}

func parseValuesJSON(t Type, raw []byte) ([]any, error) {
	items, err := split(raw, '[')
	out := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		out[i], err = parseValueJSON(t, items[i])
	}
	return out, err
}

func parseMapJSON(t Type, raw []byte) (any, error) {
	o := splitObject(raw)
	keys, errKeys := parseValuesJSON(t.Fields[0].Type, o.take("keys"))
	values, errValues := parseValuesJSON(t.Fields[1].Type, o.take("values"))
	if err := errors.Join(errKeys, errValues); err != nil {
		return nil, err
	}
	if len(keys) != len(values) {
		return nil, fmt.Errorf("a map has %d keys and %d values", len(keys), len(values))
	}
	out := make([]MapEntry, len(keys))
	for i := range out {
		out[i] = MapEntry{keys[i], values[i]}
	}
	return out, nil
}

func writeSchema(w *jsonWriter, s *Schema) {
	w.open()
	w.key("type").string("struct")
	w.key("schema-id").int(s.ID)
	if len(s.IdentifierFieldIDs) > 0 {
		writeEach(w.key("identifier-field-ids"), s.IdentifierFieldIDs, (*jsonWriter).int)
	}
	writeEach(w.key("fields"), s.Fields, writeField)
	w.close(s.extra)
}

func writeField(w *jsonWriter, f Field) {
	w.open()
	w.key("id").int(f.ID)
	w.key("name").string(f.Name)
	w.key("required").bool(f.Required)
	writeType(w.key("type"), f.Type)
	if f.Doc != "" {
		w.key("doc").string(f.Doc)
	}
	if f.InitialDefault != nil {
		writeValue(w.key("initial-default"), f.Type, f.InitialDefault)
	}
	if f.WriteDefault != nil {
		writeValue(w.key("write-default"), f.Type, f.WriteDefault)
	}
	w.close(f.extra)
}

func writeType(w *jsonWriter, t Type) {
	if !t.Nested() && t.extra == "" {
		w.string(t.String())
		return
	}
	w.open()
	if t.Nested() {
		w.key("type").string(t.Kind.String())
	}
	switch t.Kind {
	case Struct:
		writeEach(w.key("fields"), t.Fields, writeField)
	case List:
		writeItem(w, "element", t.Fields[0])
	case Map:
		writeItem(w, "key", t.Fields[0])
		writeItem(w, "value", t.Fields[1])
	}
	w.close(t.extra)
}

func writeItem(w *jsonWriter, name string, f Field) {
	w.key(name + "-id").int(f.ID)
	writeType(w.key(name), f.Type)
	if name != "key" {
		w.key(name + "-required").bool(f.Required)
	}
}

func writeValue(w *jsonWriter, t Type, v any) {
	switch v := v.(type) {
	case nil:
		w.raw("null")
	case map[int]any:
		w.open()
		for _, f := range t.Fields {
			if member := v[f.ID]; member != nil {
				writeValue(w.key(strconv.Itoa(f.ID)), f.Type, member)
			}
		}
		w.close("")
	case []any:
		writeEach(w, v, func(w *jsonWriter, item any) { writeValue(w, t.Fields[0].Type, item) })
	case []MapEntry:
		w.open()
		writeEach(w.key("keys"), v, func(w *jsonWriter, e MapEntry) { writeValue(w, t.Fields[0].Type, e.Key) })
		writeEach(w.key("values"), v, func(w *jsonWriter, e MapEntry) { writeValue(w, t.Fields[1].Type, e.Value) })
		w.close("")
	default:
		f, _ := Promote(v, Type{Kind: Double}).(float64)
		if t.Kind >= Boolean && t.Kind <= Double && !math.IsNaN(f) && !math.IsInf(f, 0) {
			w.raw(FormatValue(t, v))
		} else {
			w.string(FormatValue(t, v))
		}
	}
}
