package iceberg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"
)

// members is the JSON text of an object's unknown members, without braces. It
// is a string so that the structs that carry it stay comparable.
type members string

// object is a JSON object being taken apart. Its first error sticks.
//
// Each document is validated once by encoding/json. After that it is only cut
// into pieces, which costs far less than decoding it level by level.
type object struct {
	keys   [][]byte // quoted; nil once taken
	values [][]byte
	err    error
}

func validJSON(data []byte) error {
	if json.Valid(data) {
		return nil
	}
	return json.Unmarshal(data, new(json.RawMessage))
}

// splitObject cuts valid JSON into its members.
func splitObject(raw []byte) *object {
	parts, err := split(raw, '{')
	o := &object{err: err, keys: make([][]byte, len(parts)/2), values: make([][]byte, len(parts)/2)}
	for i := range o.keys {
		o.keys[i], o.values[i] = parts[2*i], parts[2*i+1]
	}
	return o
}

// split cuts a valid JSON array into its items, or an object into keys and
// values in turn.
func split(raw []byte, open byte) ([][]byte, error) {
	raw = bytes.TrimSpace(raw)
	if len(raw) < 2 || raw[0] != open {
		if open == '{' {
			return nil, errors.New("not a JSON object")
		}
		return nil, errors.New("not a JSON array")
	}
	parts := make([][]byte, 0, 16)
	start, depth := 1, 0
	for i := 1; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			for i++; i < len(raw) && raw[i] != '"'; i++ {
				if raw[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',', ':':
			if len(parts) > MaxItems {
				return nil, errTooMany
			} else if depth == 0 {
				parts, start = append(parts, bytes.TrimSpace(raw[start:i])), i+1
			}
		}
	}
	if last := bytes.TrimSpace(raw[start : len(raw)-1]); len(last) > 0 {
		parts = append(parts, last)
	}
	return parts, nil
}

func unquote(raw []byte) (string, error) {
	if len(raw) >= 2 && raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), nil
	}
	var s string
	err := json.Unmarshal(raw, &s)
	return s, err
}

// take removes a member and returns its value, or nil if it is absent or null.
func (o *object) take(key string) []byte {
	var value []byte
	for i, k := range o.keys {
		if len(k) == len(key)+2 && string(k[1:len(k)-1]) == key {
			o.keys[i], value = nil, o.values[i]
		}
	}
	if string(value) == "null" {
		return nil
	}
	return value
}

func (o *object) fail(key string, err error) {
	if o.err == nil && err != nil {
		o.err = fmt.Errorf("%s: %w", key, err)
	}
}

// get decodes an optional member and reports whether it was there.
func (o *object) get(key string, into any) bool {
	raw := o.take(key)
	if raw == nil {
		return false
	}
	var err error
	switch p := into.(type) {
	case *string:
		*p, err = unquote(raw)
	case *int64:
		*p, err = strconv.ParseInt(string(raw), 10, 64)
	case *int:
		var n int64
		n, err = strconv.ParseInt(string(raw), 10, 32)
		*p = int(n)
	case *map[string]string:
		*p, err = parseStrings(raw)
	default:
		err = json.Unmarshal(raw, into)
	}
	o.fail(key, err)
	return true
}

// need decodes a required member.
func (o *object) need(key string, into any) {
	if !o.get(key, into) {
		o.fail(key, errMissing)
	}
}

var (
	errMissing = errors.New("missing")
	errTooMany = fmt.Errorf("more items than the limit of %d", MaxItems)
)

func optional[T any](o *object, key string) *T {
	if v := new(T); o.get(key, v) {
		return v
	}
	return nil
}

// parseEach parses the items of an optional array member.
func parseEach[T any](o *object, key string, parse func([]byte) (T, error)) []T {
	raw := o.take(key)
	if raw == nil {
		return nil
	}
	items, err := split(raw, '[')
	out := make([]T, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		out[i], err = parse(items[i])
	}
	if o.fail(key, err); err != nil {
		return nil
	}
	return out
}

// parseStrings reads a map of strings. Some writers put numbers and booleans
// in one, and these are read as their text.
func parseStrings(raw []byte) (map[string]string, error) {
	parts, err := split(raw, '{')
	out := make(map[string]string, len(parts)/2)
	for i := 0; i+1 < len(parts) && err == nil; i += 2 {
		var key string
		if key, err = unquote(parts[i]); err != nil {
			break
		}
		switch value := parts[i+1]; value[0] {
		case '"':
			out[key], err = unquote(value)
		case 'n':
		default:
			out[key] = string(value)
		}
	}
	return out, err
}

// rest returns the members that nothing took.
func (o *object) rest() members {
	var out []byte
	for i, k := range o.keys {
		if k == nil {
			continue
		}
		if out != nil {
			out = append(out, ',')
		}
		out = append(append(append(out, k...), ':'), o.values[i]...)
	}
	return members(out)
}

// unmarshalWith adapts a parser of valid JSON to [json.Unmarshaler].
func unmarshalWith[T any](data []byte, into *T, parse func([]byte) (*T, error)) error {
	if err := validJSON(data); err != nil {
		return err
	}
	v, err := parse(data)
	if err == nil {
		*into = *v
	}
	return err
}

// jsonWriter appends compact JSON, placing commas itself.
type jsonWriter struct{ b []byte }

func (w *jsonWriter) comma() {
	if n := len(w.b); n > 0 && w.b[n-1] != '{' && w.b[n-1] != '[' && w.b[n-1] != ':' {
		w.b = append(w.b, ',')
	}
}

func (w *jsonWriter) raw(text string) { w.comma(); w.b = append(w.b, text...) }
func (w *jsonWriter) open()           { w.raw("{") }
func (w *jsonWriter) int(n int)       { w.long(int64(n)) }
func (w *jsonWriter) long(n int64)    { w.comma(); w.b = strconv.AppendInt(w.b, n, 10) }
func (w *jsonWriter) bool(v bool)     { w.raw(strconv.FormatBool(v)) }

func (w *jsonWriter) close(extra members) {
	if extra != "" {
		w.raw(string(extra))
	}
	w.b = append(w.b, '}')
}

func (w *jsonWriter) key(name string) *jsonWriter {
	w.string(name)
	w.b = append(w.b, ':')
	return w
}

func (w *jsonWriter) string(s string) {
	w.raw(`"`)
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			w.b = append(w.b, '\\', byte(r))
		case r < ' ':
			w.b = fmt.Appendf(w.b, `\u%04x`, r)
		default:
			w.b = utf8.AppendRune(w.b, r)
		}
	}
	w.b = append(w.b, '"')
}

func (w *jsonWriter) strings(m map[string]string) {
	w.open()
	for _, k := range slices.Sorted(maps.Keys(m)) {
		w.key(k).string(m[k])
	}
	w.close("")
}

func writeOptional[T int | int64](w *jsonWriter, key string, n *T) {
	if n != nil {
		w.key(key).long(int64(*n))
	}
}

func writeEach[T any](w *jsonWriter, items []T, write func(*jsonWriter, T)) {
	w.raw("[")
	for _, item := range items {
		write(w, item)
	}
	w.b = append(w.b, ']')
}

func toJSON[T any](v T, write func(*jsonWriter, T)) []byte {
	var w jsonWriter
	write(&w, v)
	return w.b
}
