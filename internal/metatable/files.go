package metatable

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/plan"
	"github.com/icefs/icefs/internal/redact"
)

func manifests(meta *iceberg.Metadata, list []iceberg.ManifestFile) *Table {
	fields := []iceberg.Field{
		required("content", iceberg.Int), required("path", iceberg.String), required("length", iceberg.Long),
		required("partition_spec_id", iceberg.Int), required("added_snapshot_id", iceberg.Long),
	}
	for _, content := range []string{"data", "delete"} {
		for _, status := range []string{"added", "existing", "deleted"} {
			fields = append(fields, optional(status+"_"+content+"_files_count", iceberg.Int))
		}
	}
	t := newTable(append(fields, listOf("partition_summaries", iceberg.Struct,
		required("contains_null", iceberg.Boolean), optional("contains_nan", iceberg.Boolean),
		optional("lower_bound", iceberg.String), optional("upper_bound", iceberg.String)))...)
	summaryType := t.typeOf("partition_summaries").Fields[0].Type
	return addRows(t, list, func(m iceberg.ManifestFile) []any {
		content := int32(0)
		data, deletes := []any{stated(m.AddedFiles), stated(m.ExistingFiles), stated(m.DeletedFiles)}, []any{int32(0), int32(0), int32(0)}
		if m.Deletes {
			content, data, deletes = 1, deletes, data
		}
		row := []any{content, redact.URL(m.Path), m.Length, int32(m.SpecID), m.AddedSnapshotID}
		return append(slices.Concat(row, data, deletes), summaries(meta, m, summaryType))
	})
}

// stated is null for a count that the writer left out.
func stated(count int) any {
	if count < 0 {
		return nil
	}
	return int32(count)
}

func summaries(meta *iceberg.Metadata, m iceberg.ManifestFile, t iceberg.Type) []any {
	spec, values := meta.SpecByID(m.SpecID), []any{}
	types, _ := meta.PartitionTypes(spec) // the planner has refused a spec that has none
	for i, s := range m.Partitions[:min(len(m.Partitions), len(types))] {
		human := func(bound []byte) any {
			if v := decode(types[i], bound); v != nil {
				return spec.Fields[i].Transform.Human(types[i], v)
			}
			return nil
		}
		values = append(values, record(t, s.ContainsNull, orNull(s.ContainsNaN), human(s.Lower), human(s.Upper)))
	}
	return values
}

// decode is null for a bound that is missing, or is not a whole value of its type.
func decode(t iceberg.Type, bound []byte) any {
	v, err := iceberg.DecodeValue(t, bound)
	if err != nil || bound == nil || t.Kind == iceberg.Fixed && len(bound) != t.Length {
		return nil
	}
	return v
}

func files(meta *iceberg.Metadata, planner *plan.Planner, list []iceberg.ManifestFile) *Table {
	partition, metrics := newPartitionColumn(meta), newReadableMetrics(meta.Schema())
	t := newTable(slices.Concat([]iceberg.Field{
		required("content", iceberg.Int), required("file_path", iceberg.String), required("file_format", iceberg.String), required("spec_id", iceberg.Int),
	}, partition.column(), []iceberg.Field{
		required("record_count", iceberg.Long), required("file_size_in_bytes", iceberg.Long),
		mapOf("column_sizes", iceberg.Int, iceberg.Long), mapOf("value_counts", iceberg.Int, iceberg.Long),
		mapOf("null_value_counts", iceberg.Int, iceberg.Long), mapOf("nan_value_counts", iceberg.Int, iceberg.Long),
		mapOf("lower_bounds", iceberg.Int, iceberg.Binary), mapOf("upper_bounds", iceberg.Int, iceberg.Binary),
		optional("key_metadata", iceberg.Binary), listOf("split_offsets", iceberg.Long), listOf("equality_ids", iceberg.Int),
		optional("sort_order_id", iceberg.Int), optional("first_row_id", iceberg.Long), optional("referenced_data_file", iceberg.String),
		optional("content_offset", iceberg.Long), optional("content_size_in_bytes", iceberg.Long),
	}, metrics.column())...)
	partitionType, metricsType := t.typeOf("partition"), t.typeOf("readable_metrics")
	for _, m := range list {
		t.addPart(func(ctx context.Context, add func(...any) error) error {
			return planner.Entries(ctx, m, iceberg.ManifestOptions{AllMetrics: true}, func(e *iceberg.ManifestEntry) error {
				if e.Status == iceberg.Deleted {
					return nil
				}
				f := &e.File
				start := []any{int32(f.Content), redact.URL(f.Path), string(f.Format), int32(f.SpecID)}
				return add(slices.Concat(start, partition.value(partitionType, f), fileDetails(f), metrics.value(metricsType, f))...)
			})
		})
	}
	return t
}

// fileDetails leaves key_metadata null: it may hold the file's key.
func fileDetails(f *iceberg.DataFile) []any {
	var offset, size any
	if f.Format == iceberg.Puffin {
		offset, size = f.ContentOffset, f.ContentSize
	}
	return []any{
		f.Records, f.Size, byField(f.ColumnSizes), byField(f.ValueCounts), byField(f.NullCounts), byField(f.NaNCounts), byField(f.Lower), byField(f.Upper),
		nil, listValue(f.SplitOffsets, func(n int64) any { return n }), listValue(f.EqualityIDs, func(id int) any { return int32(id) }),
		intOrNull(f.SortOrderID), orNull(f.FirstRowID), textOrNull(redact.URL(f.ReferencedDataFile)), offset, size,
	}
}

func byField[V any](metrics map[int]V) any {
	if metrics == nil {
		return nil
	}
	entries := make([]iceberg.MapEntry, 0, len(metrics))
	for _, id := range slices.Sorted(maps.Keys(metrics)) {
		entries = append(entries, iceberg.MapEntry{Key: int32(id), Value: metrics[id]})
	}
	return entries
}

func listValue[T any](items []T, value func(T) any) any {
	if items == nil {
		return nil
	}
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}

// readableMetrics are the primitive columns of a schema, under their dotted names.
type readableMetrics []iceberg.Field

func newReadableMetrics(schema *iceberg.Schema) readableMetrics {
	var columns readableMetrics
	var visit func(prefix string, fields []iceberg.Field)
	visit = func(prefix string, fields []iceberg.Field) {
		for _, f := range fields {
			f.Name = prefix + f.Name
			if visit(f.Name+".", f.Type.Fields); servable(f.Type) {
				columns = append(columns, f)
			}
		}
	}
	visit("", schema.Fields)
	slices.SortStableFunc(columns, func(a, b iceberg.Field) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(columns, func(a, b iceberg.Field) bool { return a.Name == b.Name })
}

func servable(t iceberg.Type) bool {
	return !t.Nested() && t.Kind != iceberg.Unsupported && t.Kind != iceberg.Unknown
}

// column and value are empty if there is no such column, as Parquet has no empty struct.
func (r readableMetrics) column() []iceberg.Field {
	if len(r) == 0 {
		return nil
	}
	members := make([]iceberg.Field, len(r))
	for i, f := range r {
		members[i] = optional(f.Name, iceberg.Struct,
			optional("column_size", iceberg.Long), optional("value_count", iceberg.Long),
			optional("null_value_count", iceberg.Long), optional("nan_value_count", iceberg.Long),
			iceberg.Field{Name: "lower_bound", Type: f.Type}, iceberg.Field{Name: "upper_bound", Type: f.Type})
	}
	return []iceberg.Field{optional("readable_metrics", iceberg.Struct, members...)}
}

func (r readableMetrics) value(t iceberg.Type, file *iceberg.DataFile) []any {
	if len(r) == 0 {
		return nil
	}
	members := make([]any, len(r))
	for i, f := range r {
		count := func(counts map[int]int64) any {
			if n, known := counts[f.ID]; known {
				return n
			}
			return nil
		}
		members[i] = record(t.Fields[i].Type, count(file.ColumnSizes), count(file.ValueCounts), count(file.NullCounts), count(file.NaNCounts),
			decode(f.Type, file.Lower[f.ID]), decode(f.Type, file.Upper[f.ID]))
	}
	return []any{record(t, members...)}
}
