package iceberg

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// ParseMetadata reads a metadata file of any version, plain or gzipped.
func ParseMetadata(data []byte) (*Metadata, error) {
	data, err := plainMetadata(data, MaxMetadataBytes)
	m := &Metadata{}
	if err == nil {
		err = m.UnmarshalJSON(data)
	}
	if err != nil {
		return nil, fmt.Errorf("parse table metadata: %w", err)
	}
	return m, nil
}

// plainMetadata measures gzipped data before it allocates for it, unless the
// data turns out to be small.
func plainMetadata(data []byte, limit int64) ([]byte, error) {
	const small = 32 << 20
	tooLarge := fmt.Errorf("it is larger than the limit of %d bytes", limit)
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		if int64(len(data)) > limit {
			return nil, tooLarge
		}
		return data, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	start, err := io.ReadAll(io.LimitReader(r, min(small, limit)))
	if err != nil {
		return nil, err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(r, limit))
	if err != nil || more == 0 {
		return start, err
	}
	if int64(len(start))+more > limit {
		return nil, tooLarge
	}
	if err := r.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	plain := make([]byte, int64(len(start))+more)
	_, err = io.ReadFull(r, plain)
	return plain, err
}

// UnmarshalJSON reads metadata of any version.
func (m *Metadata) UnmarshalJSON(data []byte) error { return unmarshalWith(data, m, parseMetadata) }

func parseMetadata(raw []byte) (*Metadata, error) {
	o, m := splitObject(raw), &Metadata{Properties: Properties{}}
	if o.need("format-version", &m.FormatVersion); o.err != nil {
		return nil, o.err
	}
	if m.FormatVersion < 1 || m.FormatVersion > maxFormatVersion {
		return nil, fmt.Errorf("format version %d: %w", m.FormatVersion, errors.ErrUnsupported)
	}
	o.get("table-uuid", &m.UUID)
	o.need("location", &m.Location)
	o.get("last-sequence-number", &m.LastSequenceNumber)
	o.get("last-updated-ms", &m.LastUpdatedMs)
	o.get("next-row-id", &m.NextRowID)
	o.get("properties", (*map[string]string)(&m.Properties))
	m.takeSchemas(o)
	m.takeSpecs(o)
	m.takeSnapshots(o)
	m.SnapshotLog = parseEach(o, "snapshot-log", parseSnapshotLogEntry)
	m.MetadataLog = parseEach(o, "metadata-log", parseMetadataLogEntry)
	m.Statistics = parseEach(o, "statistics", parseStatistics)
	m.PartitionStatistics = parseEach(o, "partition-statistics", parseStatistics)
	m.extra = o.rest()
	if o.err != nil {
		return nil, o.err
	}
	return m, m.complete()
}

func (m *Metadata) takeSchemas(o *object) {
	o.get("last-column-id", &m.LastColumnID)
	m.Schemas = parseEach(o, "schemas", parseSchema)
	stated := o.get("current-schema-id", &m.CurrentSchemaID)
	if raw := o.take("schema"); raw != nil && (len(m.Schemas) == 0 || !stated) {
		s, err := parseSchema(raw)
		o.fail("schema", err)
		if m.CurrentSchemaID = s.ID; m.Schema() == nil {
			m.Schemas = append(m.Schemas, s)
		}
	} else if !stated && len(m.Schemas) > 1 {
		o.fail("current-schema-id", errMissing)
	}
	for _, s := range m.Schemas {
		m.LastColumnID = max(m.LastColumnID, s.HighestID())
	}
}

func (m *Metadata) takeSpecs(o *object) {
	o.get("default-spec-id", &m.DefaultSpecID)
	m.Specs = parseEach(o, "partition-specs", parseSpec)
	if fields := takePartitionFields(o, "partition-spec"); len(m.Specs) == 0 {
		m.Specs = []*PartitionSpec{{ID: m.DefaultSpecID, Fields: fields}}
	}
	m.LastPartitionID = firstPartitionFieldID - 1
	o.get("last-partition-id", &m.LastPartitionID)
	for _, s := range m.Specs {
		m.notePartitionIDs(s)
	}
	o.get("default-sort-order-id", &m.DefaultSortOrderID)
	if m.SortOrders = parseEach(o, "sort-orders", parseSortOrder); len(m.SortOrders) == 0 {
		m.SortOrders = []*SortOrder{{}}
	}
}

func (m *Metadata) notePartitionIDs(s *PartitionSpec) {
	for _, f := range s.Fields {
		m.LastPartitionID = max(m.LastPartitionID, f.FieldID)
	}
}

func (m *Metadata) takeSnapshots(o *object) {
	m.Snapshots = parseEach(o, "snapshots", parseSnapshot)
	m.Refs = map[string]SnapshotRef{}
	if raw := o.take("refs"); raw != nil {
		refs := splitObject(raw)
		o.fail("refs", refs.err)
		for i, key := range refs.keys {
			name, err := unquote(key)
			if err == nil {
				m.Refs[name], err = parseRef(refs.values[i])
			}
			o.fail("ref "+name, err)
		}
	}
	current := int64(noSnapshot)
	o.get("current-snapshot-id", &current)
	switch main, ok := m.Refs[MainBranch]; {
	case current == noSnapshot:
	case !ok:
		m.Refs[MainBranch] = SnapshotRef{SnapshotID: current, Type: Branch}
	case main.SnapshotID != current:
		o.fail("current-snapshot-id", fmt.Errorf("it is %d, but the main branch is at %d", current, main.SnapshotID))
	}
}

// complete reports an id that leads nowhere and would leave a getter with nil.
func (m *Metadata) complete() error {
	main, hasMain := m.Refs[MainBranch]
	switch {
	case m.Schema() == nil:
		return fmt.Errorf("the current schema, %d, is missing", m.CurrentSchemaID)
	case m.Spec() == nil:
		return fmt.Errorf("the default partition spec, %d, is missing", m.DefaultSpecID)
	case hasMain && m.Head(MainBranch) == nil:
		return fmt.Errorf("the current snapshot, %d, is missing", main.SnapshotID)
	}
	return nil
}

func parseSnapshotLogEntry(raw []byte) (e SnapshotLogEntry, err error) {
	o := splitObject(raw)
	o.need("timestamp-ms", &e.TimestampMs)
	o.need("snapshot-id", &e.SnapshotID)
	e.extra = o.rest()
	return e, o.err
}

func parseMetadataLogEntry(raw []byte) (e MetadataLogEntry, err error) {
	o := splitObject(raw)
	o.need("timestamp-ms", &e.TimestampMs)
	o.need("metadata-file", &e.File)
	e.extra = o.rest()
	return e, o.err
}

func parseStatistics(raw []byte) (f StatisticsFile, err error) {
	o := splitObject(raw)
	o.need("snapshot-id", &f.SnapshotID)
	o.need("statistics-path", &f.Path)
	f.extra = o.rest()
	return f, o.err
}

// MarshalJSON writes the metadata in its own format version. Call it directly
// for large tables: [encoding/json.Marshal] would scan the result again.
func (m *Metadata) MarshalJSON() ([]byte, error) {
	if err := m.complete(); err != nil {
		return nil, err
	}
	size := 8<<10 + 72*len(m.SnapshotLog) + 256*len(m.MetadataLog)
	for _, s := range m.Snapshots {
		size += len(s.text) + 1
	}
	w := &jsonWriter{make([]byte, 0, size)}
	w.open()
	w.key("format-version").int(m.FormatVersion)
	if m.UUID != "" {
		w.key("table-uuid").string(m.UUID)
	}
	w.key("location").string(m.Location)
	if m.FormatVersion >= 2 {
		w.key("last-sequence-number").long(m.LastSequenceNumber)
	}
	w.key("last-updated-ms").long(m.LastUpdatedMs)
	m.writeLayout(w)
	w.key("properties").strings(m.Properties)
	m.writeSnapshots(w)
	m.writeLogs(w)
	w.close(m.extra)
	return w.b, nil
}

func (m *Metadata) writeLayout(w *jsonWriter) {
	w.key("last-column-id").int(m.LastColumnID)
	if m.FormatVersion == 1 {
		writeSchema(w.key("schema"), m.Schema())
		writePartitionFields(w.key("partition-spec"), m.Spec().Fields)
	}
	w.key("current-schema-id").int(m.CurrentSchemaID)
	writeEach(w.key("schemas"), m.Schemas, writeSchema)
	w.key("default-spec-id").int(m.DefaultSpecID)
	writeEach(w.key("partition-specs"), m.Specs, writeSpec)
	w.key("last-partition-id").int(m.LastPartitionID)
	w.key("default-sort-order-id").int(m.DefaultSortOrderID)
	writeEach(w.key("sort-orders"), m.SortOrders, writeSortOrder)
}

func (m *Metadata) writeSnapshots(w *jsonWriter) {
	w.key("current-snapshot-id")
	if main, ok := m.Refs[MainBranch]; ok {
		w.long(main.SnapshotID)
	} else if m.FormatVersion < 3 {
		w.long(noSnapshot)
	} else {
		w.raw("null")
	}
	if m.FormatVersion >= 3 {
		w.key("next-row-id").long(m.NextRowID)
	}
	w.key("refs").open()
	for _, name := range slices.Sorted(maps.Keys(m.Refs)) {
		w.key(name).open()
		writeRefMembers(w, m.Refs[name])
		w.close(m.Refs[name].extra)
	}
	w.close("")
	writeEach(w.key("snapshots"), m.Snapshots, writeSnapshot)
	writeEach(w.key("statistics"), m.Statistics, writeStatistics)
	writeEach(w.key("partition-statistics"), m.PartitionStatistics, writeStatistics)
}

func (m *Metadata) writeLogs(w *jsonWriter) {
	writeEach(w.key("snapshot-log"), m.SnapshotLog, func(w *jsonWriter, e SnapshotLogEntry) {
		w.raw(`{"timestamp-ms":`)
		w.long(e.TimestampMs)
		w.raw(`"snapshot-id":`)
		w.long(e.SnapshotID)
		w.close(e.extra)
	})
	writeEach(w.key("metadata-log"), m.MetadataLog, func(w *jsonWriter, e MetadataLogEntry) {
		w.raw(`{"timestamp-ms":`)
		w.long(e.TimestampMs)
		w.key("metadata-file").string(e.File)
		w.close(e.extra)
	})
}

func writeStatistics(w *jsonWriter, f StatisticsFile) {
	w.open()
	w.key("snapshot-id").long(f.SnapshotID)
	w.key("statistics-path").string(f.Path)
	w.close(f.extra)
}
