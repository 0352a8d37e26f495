package iceberg

import (
	"encoding/hex"
	"math"
	"reflect"
	"slices"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func typed(typeName, text string) (Type, any) {
	t := must(ParseType(typeName))
	return t, must(ParseValue(t, text))
}

func TestValuesHaveOneTextAndOneBinaryForm(t *testing.T) {
	for _, c := range []struct{ typeName, text, binary string }{
		{"boolean", "true", "01"},
		{"int", "-2", "feffffff"},
		{"long", "9223372036854775807", "ffffffffffffff7f"},
		{"float", "0.1", "cdcccc3d"},
		{"double", "-Infinity", "000000000000f0ff"},
		{"double", "-0", "0000000000000080"},
		{"decimal(9,2)", "1.28", "0080"},
		{"decimal(9,2)", "-1.28", "80"},
		{"decimal(9,2)", "0.00", "00"},
		{"decimal(38,38)", "-0.00000000000000000000000000000000000129", "ff7f"},
		{"date", "1969-12-31", "ffffffff"},
		{"date", "+10000-01-01", "a1c02c00"},
		{"date", "-0001-12-31", "5705f5ff"},
		{"time", "00:00:00.000001", "0100000000000000"},
		{"timestamp", "1969-12-31T23:59:59.999999", "ffffffffffffffff"},
		{"timestamptz", "1970-01-01T00:00:01+00:00", "40420f0000000000"},
		{"timestamp_ns", "1677-09-21T00:12:43.145224192", "0000000000000080"},
		{"string", "", ""},
		{"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "f79c3e09677c4bbda4793f349cb785e7"},
		{"fixed[2]", "00ff", "00ff"},
	} {
		typ, v := typed(c.typeName, c.text)
		equal(t, c.text+" in binary", hex.EncodeToString(EncodeValue(typ, v)), c.binary)
		equal(t, c.binary+" as text", FormatValue(typ, must(DecodeValue(typ, must(hex.DecodeString(c.binary))))), c.text)
	}
}

func TestParseValueNeverRoundsOrWraps(t *testing.T) {
	for typeName, texts := range map[string][]string{
		"int":          {"2147483648", "1.0", ""},
		"double":       {"0x1p2", "1e999"},
		"decimal(4,2)": {"1.234", "100", "1e2", "--1", ".", "1e99999"},
		"date":         {"2023-02-29", "2024-00-10", "2024-1-1", "9999999-01-01"},
		"time":         {"24:00", "10:00:00.0000001", "10:00:00."},
		"timestamp":    {"2024-01-01T00:00+01:00", "2024-01-01T", "300000-01-01"},
		"timestamp_ns": {"2263-01-01"},
		"fixed[2]":     {"00"},
	} {
		for _, text := range texts {
			if v, err := ParseValue(must(ParseType(typeName)), text); err == nil {
				t.Errorf("%q was read as the %s %v", text, typeName, v)
			}
		}
	}
}

func TestBoundsWrittenBeforeAPromotionAreWidened(t *testing.T) {
	equal(t, "int", must(DecodeValue(Type{Kind: Long}, []byte{0xfe, 0xff, 0xff, 0xff})), any(int64(-2)))
	equal(t, "float", must(DecodeValue(Type{Kind: Double}, []byte{0, 0, 0xc0, 0x3f})), any(1.5))
	equal(t, "date", must(DecodeValue(Type{Kind: Timestamp}, []byte{1, 0, 0, 0})), any(int64(86_400_000_000)))
}

func TestFloatsSortWithNegativeZeroFirstAndNaNLast(t *testing.T) {
	sorted := []any{math.Inf(-1), -1.0, math.Copysign(0, -1), 0.0, 1.0, math.Inf(1), math.Copysign(math.NaN(), -1)}
	for i := 1; i < len(sorted); i++ {
		if Compare(sorted[i-1], sorted[i]) >= 0 {
			t.Errorf("%v is not before %v", sorted[i-1], sorted[i])
		}
	}
}

func TestPartitionKeysSurvivePromotionAndKeepValuesApart(t *testing.T) {
	equal(t, "promoted", PartitionKey(1, []any{int32(-5), float32(1.5)}), PartitionKey(1, []any{int64(-5), 1.5}))
	var keys []string
	for _, values := range [][]any{{nil, ""}, {"", nil}, {"a", "b"}, {"ab", ""}, {0.0}, {math.Copysign(0, -1)}, {int32(0)}} {
		keys = append(keys, PartitionKey(0, values), PartitionKey(1, values))
	}
	equal(t, "distinct keys", len(slices.Compact(slices.Sorted(slices.Values(keys)))), len(keys))
}

func FuzzParseValue(f *testing.F) {
	types := []string{"boolean", "long", "double", "decimal(9,2)", "date", "time", "timestamptz", "timestamp_ns", "uuid", "binary"}
	for _, seed := range []string{"1", "-1.5e1", "2024-04-10 07:30:00.5+0530", "23:59", "00ff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range types {
			typ := must(ParseType(name))
			if v, err := ParseValue(typ, text); err == nil && Compare(v, must(ParseValue(typ, FormatValue(typ, v)))) != 0 {
				t.Errorf("the %s %q changed when it was printed and read again", name, text)
			}
			if v, err := DecodeValue(typ, []byte(text)); err == nil && Compare(v, must(DecodeValue(typ, EncodeValue(typ, v)))) != 0 {
				t.Errorf("the %s %x changed when it was encoded and decoded again", name, text)
			}
		}
	})
}
