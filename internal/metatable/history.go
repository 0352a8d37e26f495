package metatable

import (
	"maps"
	"slices"
	"strings"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/redact"
)

func snapshots(meta *iceberg.Metadata) *Table {
	t := newTable(
		required("committed_at", iceberg.TimestampTz), required("snapshot_id", iceberg.Long), optional("parent_id", iceberg.Long),
		optional("operation", iceberg.String), optional("manifest_list", iceberg.String), mapOf("summary", iceberg.String, iceberg.String))
	return addRows(t, meta.Snapshots, func(s *iceberg.Snapshot) []any {
		summary := []iceberg.MapEntry{}
		for _, key := range slices.Sorted(maps.Keys(s.Summary)) {
			if key != "operation" {
				summary = append(summary, iceberg.MapEntry{Key: key, Value: Masked(key, s.Summary[key])})
			}
		}
		return []any{micros(s.TimestampMs), s.ID, orNull(s.ParentID), textOrNull(s.Summary["operation"]), textOrNull(redact.URL(s.ManifestList)), summary}
	})
}

func history(meta *iceberg.Metadata) *Table {
	t := newTable(
		required("made_current_at", iceberg.TimestampTz), required("snapshot_id", iceberg.Long),
		optional("parent_id", iceberg.Long), required("is_current_ancestor", iceberg.Boolean))
	parents, ancestors := map[int64]*int64{}, map[int64]bool{}
	for _, s := range meta.Snapshots {
		parents[s.ID] = s.ParentID
	}
	if head := meta.Head(iceberg.MainBranch); head != nil {
		for s := range meta.Ancestors(head.ID) {
			ancestors[s.ID] = true
		}
	}
	return addRows(t, meta.SnapshotLog, func(e iceberg.SnapshotLogEntry) []any {
		return []any{micros(e.TimestampMs), e.SnapshotID, orNull(parents[e.SnapshotID]), ancestors[e.SnapshotID]}
	})
}

func refs(meta *iceberg.Metadata) *Table {
	t := newTable(
		required("name", iceberg.String), required("type", iceberg.String), required("snapshot_id", iceberg.Long),
		optional("max_reference_age_in_ms", iceberg.Long), optional("min_snapshots_to_keep", iceberg.Int), optional("max_snapshot_age_in_ms", iceberg.Long))
	return addRows(t, slices.Sorted(maps.Keys(meta.Refs)), func(name string) []any {
		ref := meta.Refs[name]
		return []any{name, strings.ToUpper(ref.Type), ref.SnapshotID, orNull(ref.MaxRefAgeMs), intOrNull(ref.MinSnapshotsToKeep), orNull(ref.MaxSnapshotAgeMs)}
	})
}
